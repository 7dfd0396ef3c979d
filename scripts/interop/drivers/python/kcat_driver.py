"""Drives kcat, which wraps librdkafka."""

import json
import re
import subprocess
import sys
import threading

from interop.drivers.python.driver_loop import ADDRESS, LIBRDKAFKA, commands, input_closed, say

KCAT = ["kcat", "-b", ADDRESS, "-X", "client.id=driver", *(f"-X{line}" for line in LIBRDKAFKA)]


def produce(topic: str, codec: str, idempotent: str, *records: str) -> None:
    fields = [record.split(",") for record in records]
    # kcat gives all the records of a run the same headers.
    [header] = {f"{name}={text}" for _, _, name, text in fields}
    flags = ["-P", "-t", topic, "-K,", "-H", header, "-X", f"compression.codec={codec}"]
    lines = "".join(f"{key},{value}\n" for key, value, _, _ in fields)
    subprocess.run(
        [*KCAT, *flags, "-X", f"enable.idempotence={idempotent}"], input=lines.encode(), check=True
    )


def consume(topic: str, group: str, limit: str) -> None:
    flags = ["-G", group, "-X", "auto.offset.reset=earliest", "-u", "-f", r"record %p %o %k,%s,%h\n"]
    command = [*KCAT, *flags, "-c", limit, topic]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as kcat:

        def stop() -> None:
            input_closed().wait()
            kcat.terminate()

        threading.Thread(target=stop, daemon=True).start()
        for line in kcat.stdout or []:
            if line.startswith("record "):
                say(line.strip().replace("=", ","))
            elif moved := re.search(r"rebalanced .*: (assigned|revoked): (.*)", line):
                say(moved[1], *re.findall(r"\[(\d+)\]", moved[2]))
            else:
                sys.stderr.write(line)
    if kcat.returncode != 0:
        raise subprocess.CalledProcessError(kcat.returncode, command)


for words in commands():
    match words:
        case ["produce", *arguments]:
            produce(*arguments)
        case ["consume", *arguments]:
            consume(*arguments)
        case ["partitions", topic]:
            [described] = json.loads(subprocess.check_output([*KCAT, "-L", "-J", "-t", topic]))["topics"]
            for partition in described["partitions"]:
                say(partition["partition"], partition["leader"])
        case _:
            raise ValueError(words)
