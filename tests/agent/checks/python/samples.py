"""Small Python projects, model-written."""


def pyproject(*packages, more="", python=">=3.11"):
    head = f'[project]\nname = "app"\nversion = "1"\nrequires-python = "{python}"\n'
    return {"pyproject.toml": f"{head}dependencies = {list(packages)}\n{more}"}


def inside(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


FLASK = {
    "requirements.txt": "flask\n",
    "app.py": "from flask import Flask, render_template\napp = Flask(__name__)\n"
    "@app.get('/')\ndef home():\n    return render_template('index.html', name='Ada')\n",
    "templates/index.html": "<!doctype html><title>App</title><h1>Hello {{ name }}</h1>",
}
API = "from fastapi import FastAPI\napp = FastAPI()\n@app.get('/api/todos')\ndef todos():\n    return ['Milk']\n"
FASTAPI = pyproject("fastapi") | {"main.py": API}
FACTORY = "from flask import Flask\ndef create_app():\n    app = Flask(__name__)\n    return app\n"
GRADIO = {
    "requirements.txt": "gradio\n",
    "app.py": "import gradio as gr\ngr.Interface(str.upper, 'text', 'text').launch()\n",
}
STREAMLIT = {"requirements.txt": "streamlit\n", "app.py": "import streamlit as st\nst.title('Sales')\n"}
DJANGO = {
    "requirements.txt": "django>=6,<6.1\n",
    "manage.py": "import os\nfrom django.core.management import execute_from_command_line\n"
    "os.environ['DJANGO_SETTINGS_MODULE'] = 'shop.settings'\nexecute_from_command_line()\n",
    "shop/__init__.py": "",
    "shop/settings.py": "SECRET_KEY = 'x'\nDEBUG = True\nROOT_URLCONF = 'shop.urls'\n"
    "INSTALLED_APPS = ['django.contrib.contenttypes', 'django.contrib.auth']\n"
    "DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3', 'NAME': 'db.sqlite3'}}\n",
    "shop/urls.py": "from django.contrib.auth.models import User\nfrom django.http import HttpResponse\n"
    "from django.urls import path\n"
    "urlpatterns = [path('', lambda _: HttpResponse(f'<h1>{User.objects.count()} users</h1>'))]\n",
    "shop/tests.py": "from django.test import TestCase\nclass Home(TestCase):\n"
    "    def test_counts(self):\n        self.assertContains(self.client.get('/'), '0 users')\n",
}
