grep hello app.txt
