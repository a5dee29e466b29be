"""Model-written services, with the commands that write to them."""

from sandbox import InitScript, ServiceSpec

PASSWORD = 'it\'s \\ $a "b"'
TABLE = "create table notes (id int primary key, body text);"
FIRST = InitScript("01.sql", f"\ufeff{TABLE}\r\ninsert into notes values (1, '你好');\r\n".encode())
ACCOUNT = {"user": "app", "password": PASSWORD, "databases": ("app",)}

POSTGRES = ServiceSpec("db", "postgres", "16", init=(FIRST,), **ACCOUNT)
MYSQL = ServiceSpec("db", "mysql", "8.4", root_password="root", init=(FIRST,), **ACCOUNT)
MONGO = ServiceSpec("db", "mongo", "4.2", init=(InitScript("01.js", b"db.notes.insertOne({_id: 1})"),), **ACCOUNT)
REDIS = ServiceSpec("db", "redis", password=PASSWORD)
MAILPIT = ServiceSpec("mail", "mailpit")

INSERT = {
    "postgres": "psql -h db -c \"insert into notes values ({}, 'more')\"",
    "mysql": "mysql -h db app -e \"insert into notes values ({}, 'more')\"",
    "mongo": "mongosh db:27017/app --eval 'db.notes.insertOne({{_id: {}}})'",
    "redis": "redis-cli -e -h db set {} more",
}


async def sh(box, command, **more):
    result = await box.run(command, **more)
    assert result.exit_code == 0, result.output
    return result.stdout.strip()


async def counts(box):
    return [table.rows for table in await box.services.inventory()]
