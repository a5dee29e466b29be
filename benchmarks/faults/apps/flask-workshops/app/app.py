import os
import secrets
import smtplib
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from email.message import EmailMessage

from flask import Flask, abort, flash, g, redirect, render_template, request, session, url_for
from werkzeug.security import check_password_hash, generate_password_hash

RESET_SECONDS = 30 * 60
SCHEMA = """
CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS users (email TEXT PRIMARY KEY, password TEXT, confirmed INTEGER DEFAULT 0);
CREATE TABLE IF NOT EXISTS links (token TEXT PRIMARY KEY, purpose TEXT, email TEXT, sent REAL);
CREATE TABLE IF NOT EXISTS workshops (id INTEGER PRIMARY KEY, host TEXT, title TEXT, starts TEXT, seats INTEGER);
CREATE TABLE IF NOT EXISTS places (id INTEGER PRIMARY KEY, workshop INTEGER, email TEXT, seated INTEGER DEFAULT 0,
    UNIQUE (workshop, email));
"""
app = Flask(__name__)
app.config["SESSION_COOKIE_SAMESITE"] = "Lax"


def query(sql, *values):
    with closing(sqlite3.connect("workshops.db")) as db, db:
        db.row_factory = sqlite3.Row
        return db.execute(sql, values).fetchall()


def one(sql, *values):
    return next(iter(query(sql, *values)), None)


for statement in SCHEMA.split(";"):
    query(statement)
query("INSERT OR IGNORE INTO settings VALUES ('secret', ?)", secrets.token_hex())
app.secret_key = one("SELECT value FROM settings WHERE name = 'secret'")["value"]


def now():
    return datetime.now().strftime("%Y-%m-%d %H:%M")


def say(message, path="/"):
    flash(message)
    return redirect(path)


def mail(to, subject, text):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "workshops@example.com", to, subject
    message.set_content(text)
    with smtplib.SMTP(os.environ.get("SMTP_HOST", "localhost"), int(os.environ.get("SMTP_PORT", 1025))) as smtp:
        smtp.send_message(message)


def mail_link(email, purpose, subject):
    token = secrets.token_hex(12)
    query("INSERT INTO links VALUES (?, ?, ?, ?)", token, purpose, email, time.time())
    mail(email, subject, url_for(purpose, token=token, _external=True))


@app.before_request
def identify():
    g.user = session.get("email")
    g.email = request.form.get("email", "").strip().lower()
    if request.path.startswith("/workshops") and not g.user:
        return say("Log in first", "/login")
    return None


@app.route("/register", methods=["GET", "POST"])
def register():
    if request.method == "GET":
        return render_template("account.html", action="Register", fields=["email", "password"])
    if "@" not in g.email or len(g.email.split()) != 1 or not request.form["password"]:
        return say("Give an email and a password", "/register")
    if one("SELECT 1 FROM users WHERE email = ?", g.email):
        return say("That email is already registered", "/register")
    query("INSERT INTO users VALUES (?, ?, 0)", g.email, generate_password_hash(request.form["password"]))
    mail_link(g.email, "confirm", "Confirm your email")
    return say("Check your mail for the confirmation link", "/login")


@app.get("/confirm/<token>")
def confirm(token):
    link = one("SELECT * FROM links WHERE token = ? AND purpose = 'confirm'", token)
    if not link:
        return say("That link is not valid", "/login")
    query("UPDATE users SET confirmed = 1 WHERE email = ?", link["email"])
    return say("Email confirmed", "/login")


@app.route("/login", methods=["GET", "POST"])
def login():
    if request.method == "GET":
        return render_template("account.html", action="Log in", fields=["email", "password"])
    user = one("SELECT * FROM users WHERE email = ?", g.email)
    if not user or not check_password_hash(user["password"], request.form["password"]):
        return say("Wrong email or password", "/login")
    if not user["confirmed"]:
        return say("Confirm your email first", "/login")
    session["email"] = user["email"]
    return redirect("/")


@app.post("/logout")
def logout():
    session.clear()
    return redirect("/")


@app.route("/forgot", methods=["GET", "POST"])
def forgot():
    if request.method == "GET":
        return render_template("account.html", action="Send reset link", fields=["email"])
    if one("SELECT 1 FROM users WHERE email = ?", g.email):
        mail_link(g.email, "reset", "Reset your password")
    return say("If that email is registered, a reset link is on its way", "/login")


@app.route("/reset/<token>", methods=["GET", "POST"])
def reset(token):
    link = one("SELECT * FROM links WHERE token = ? AND purpose = 'reset'", token)
    if not link or time.time() - link["sent"] > RESET_SECONDS:
        return say("That link has expired or was already used", "/forgot")
    if request.method == "GET" or not request.form["password"]:
        return render_template("account.html", action="Set password", fields=["password"])
    password = generate_password_hash(request.form["password"])
    query("UPDATE users SET password = ? WHERE email = ?", password, link["email"])
    query("DELETE FROM links WHERE token = ?", token)
    return say("Password changed", "/login")


def details(row):
    places = query("SELECT * FROM places WHERE workshop = ? ORDER BY id", row["id"])
    coming = [place["email"] for place in places if place["seated"]]
    waiting = [place["email"] for place in places if not place["seated"]]
    return {**row, "coming": coming, "waiting": waiting, "left": row["seats"] - len(coming)}


def find(number):
    return details(one("SELECT * FROM workshops WHERE id = ?", number) or abort(404))


def fill_seats(number):
    workshop = find(number)
    for email in workshop["waiting"][: workshop["left"]]:
        query("UPDATE places SET seated = 1 WHERE workshop = ? AND email = ?", number, email)
        mail(email, "You have a seat", f"A seat came free in {workshop['title']}, and it is yours.")


def read_workshop(taken=0):
    title, seats = request.form["title"].strip(), request.form.get("seats", 0, type=int)
    starts = request.form.get("starts", type=datetime.fromisoformat)
    if not title or seats < max(taken, 1):
        abort(say(f"Give a title, and {max(taken, 1)} or more seats", request.path))
    if not starts or starts <= datetime.now():
        abort(say("The start must be in the future", request.path))
    return title, starts.strftime("%Y-%m-%d %H:%M"), seats


@app.get("/")
def home():
    rows = query("SELECT * FROM workshops WHERE starts > ? ORDER BY starts", now())
    return render_template("home.html", workshops=[details(row) for row in rows])


@app.route("/workshops/new", methods=["GET", "POST"])
def host():
    if request.method == "GET":
        return render_template("workshop.html", workshop={})
    query("INSERT INTO workshops VALUES (NULL, ?, ?, ?, ?)", g.user, *read_workshop())
    return say("Workshop created")


@app.route("/workshops/<int:number>", methods=["GET", "POST"])
def manage(number):
    workshop = find(number)
    if workshop["host"] != g.user:
        return say("Only the host can do that")
    if request.method == "GET":
        return render_template("workshop.html", workshop=workshop)
    fields = read_workshop(len(workshop["coming"]))
    query("UPDATE workshops SET title = ?, starts = ?, seats = ? WHERE id = ?", *fields, number)
    fill_seats(number)
    return say("Workshop updated")


@app.post("/workshops/<int:number>/<any(join, leave):action>")
def attend(number, action):
    workshop = find(number)
    if workshop["starts"] <= now():
        return say("That workshop has already started")
    if action == "leave":
        query("DELETE FROM places WHERE workshop = ? AND email = ?", number, g.user)
        fill_seats(number)
        return say("You left the workshop")
    # One statement, so that two requests can't both take the last seat.
    free = "(SELECT count(*) FROM places WHERE workshop = ? AND seated) < ?"
    query(f"INSERT OR IGNORE INTO places VALUES (NULL, ?, ?, {free})", number, g.user, number, workshop["seats"])
    return say("Your sign-up is saved")
