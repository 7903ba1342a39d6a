"""The replay's job and replica, which keep their own log of when they ran and on how many GPUs.

    programs.py job LOGS PROJECT SECONDS_OF_WORK
    programs.py replica LOGS PROJECT SECONDS_A_TOKEN

They run without site-packages, and import nothing slow before their first line is written.
"""

import time

STARTED = time.time()

import _signal  # noqa: E402
import os  # noqa: E402
import sys  # noqa: E402

STOP = {_signal.SIGTERM}
TOKENS_AN_EVENT = 10


def work(seconds: float, checkpoint: str, done_s: float) -> None:
    _signal.sigtimedwait(STOP, max(0.0, seconds - done_s - (time.time() - STARTED)))
    with open(checkpoint, "w") as file:
        file.write(str(done_s + time.time() - STARTED))


def saved_progress(checkpoint: str) -> float:
    try:
        with open(checkpoint) as file:
            return float(file.read())
    except FileNotFoundError:
        return 0.0


def serve(token_s: float) -> None:
    import json
    import threading
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Chat(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self) -> None:
            self.send_response(204)
            self.end_headers()

        def do_POST(self) -> None:
            tokens = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["max_tokens"]
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for sent in range(0, tokens, TOKENS_AN_EVENT):
                count = min(TOKENS_AN_EVENT, tokens - sent)
                time.sleep(count * token_s)
                event = {"choices": [{"delta": {"content": "token " * count}}]}
                self.send_chunk(f"data: {json.dumps(event)}\n\n")
            self.send_chunk("data: [DONE]\n\n")
            self.send_chunk("")

        def send_chunk(self, text: str) -> None:
            self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    server = Server(("127.0.0.1", int(os.environ["PORT"])), Chat)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    _signal.sigwait(STOP)


def main(role: str, logs: str, project: str, seconds: str) -> None:
    _signal.pthread_sigmask(_signal.SIG_BLOCK, STOP)
    gpus = len([index for index in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if index])
    checkpoint = f"{os.environ['GPUPOOL_CHECKPOINT_DIR']}/{os.environ['GPUPOOL_NODE_RANK']}"
    done_s = saved_progress(checkpoint)
    log = os.open(f"{logs}/{STARTED}-{os.getpid()}.log", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    os.write(log, f"{project} {gpus} {done_s} {STARTED}".encode())
    if role == "job":
        work(float(seconds), checkpoint, done_s)
    else:
        serve(float(seconds))
    os.write(log, f" {time.time()}".encode())
    # Tidying up the interpreter would hold the GPUs after the last timestamp.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
