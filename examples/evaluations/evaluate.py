"""One task of an array: asks the model its share of the questions, and saves the answers."""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

AT_ONCE = 4
PATIENCE_S = 6 * 3600
BUSY = (429, 503)


def ask(question: str) -> str:
    """A request of low priority may be turned away for as long as production needs every replica."""
    body = {"model": os.environ["MODEL"], "messages": [{"role": "user", "content": question}]}
    request = Request(
        f"{os.environ['GATEWAY']}/v1/chat/completions",
        json.dumps(body | {"max_tokens": 64, "temperature": 0}).encode(),
        {"Authorization": f"Bearer {os.environ['EVALUATION_KEY']}", "Content-Type": "application/json"},
    )
    deadline_s = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline_s:
        try:
            with urlopen(request) as response:
                return str(json.load(response)["choices"][0]["message"]["content"])
        except HTTPError as error:
            if error.code not in BUSY:
                sys.exit(f"The gateway answered {error.code}: {error.read().decode()}")
            time.sleep(int(error.headers.get("Retry-After", 5)))
        except (HTTPException, ConnectionError):  # The answer was cut.
            time.sleep(1)
    sys.exit("The endpoint has had no room for hours.")


def main(questions_file: Path, results: Path) -> None:
    index, size = int(os.environ["GPUPOOL_ARRAY_INDEX"]), int(os.environ["GPUPOOL_ARRAY_SIZE"])
    share = list(enumerate(questions_file.read_text().splitlines()))[index::size]
    results.mkdir(exist_ok=True)

    def answer(number: int, line: str) -> None:
        # A file for each question, so that a task which runs again counts nothing twice.
        (results / f"{number}.txt").write_text(ask(json.loads(line)["question"]))

    with ThreadPoolExecutor(AT_ONCE) as askers:
        for asked in [askers.submit(answer, number, line) for number, line in share]:
            asked.result()
    print(f"task {index} of {size} asked {len(share)} questions")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
