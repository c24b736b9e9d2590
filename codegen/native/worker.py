"""A process that turns bitcode into object files, until its input ends."""

import json
import os
from typing import IO

import llvmlite.binding as llvm

from codegen.native import assembler
from codegen.native.target import Target, this_machine

READY = b"ready"


def send(stream: IO[bytes], message: bytes) -> None:
    stream.write(len(message).to_bytes(8, "little") + message)
    stream.flush()


def receive(stream: IO[bytes]) -> bytes:
    size = int.from_bytes(stream.read(8), "little")
    # What is not ours may print anything, and that must not be taken for a length.
    if not 0 < size < 2**31 or len(message := stream.read(size)) < size:
        raise EOFError
    return message


def request(bitcode: bytes, width: int, target: Target) -> bytes:
    return json.dumps([width, target]).encode() + b"\n" + bitcode


def answer(message: bytes) -> assembler.Object:
    header, _, bitcode = message.partition(b"\n")
    width, target = json.loads(header)
    return assembler.finished(llvm.parse_bitcode(bitcode), width, Target(*target))


def serve() -> None:
    this_machine()  # Sets LLVM up.
    with open(0, "rb") as requests, open(1, "wb") as answers:
        try:
            send(answers, READY)
            while True:
                send(answers, assembler.packed(None, answer(receive(requests))))
        finally:
            os._exit(0)
