"""A replica for tests, steered by files in its working folder."""

import os
import socket
import time

with open("pids", "a") as pids:
    print(os.getpid(), file=pids)
address = os.environ.get("LISTEN_ON", "127.0.0.1"), int(os.environ["PORT"])
with socket.create_server(address) as listener:
    while not os.path.exists("let-go"):
        connection, _ = listener.accept()
        with connection:
            request = connection.recv(4096)
            status = 503 if os.path.exists("loading") or not request.startswith(b"GET /health ") else 200
            if os.path.exists("fail-once"):
                os.remove("fail-once")
                status = 500
            is_mute = os.path.exists("mute")
            with open("answers", "a") as answers:
                print(status, file=answers)
            if is_mute:
                time.sleep(600)
            connection.sendall(b"HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n" % status)
time.sleep(600)
