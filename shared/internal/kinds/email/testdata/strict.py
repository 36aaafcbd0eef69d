"""Reads a mail from standard input as a strict parser does, and prints what a mail program would show."""

import email
import email.policy
import json
import sys


def describe(part):
    for name, value in part.items():
        if value.defects:
            raise ValueError(f"{name}: {value.defects}")
    if part.get_content_maintype() == "multipart":
        return part.get_content_subtype() + "(" + " | ".join(map(describe, part.iter_parts())) + ")"
    content = part.get_content()
    if part.get_content_maintype() == "message":
        content = content["subject"] + " " + content.get_content()
    if isinstance(content, bytes):
        content = f"{len(content)} bytes"
    return " ".join(filter(None, [part.get_content_type(), part.get_filename(), content.strip()]))


mail = email.message_from_bytes(sys.stdin.buffer.read(), policy=email.policy.strict)
json.dump({"parts": describe(mail), **{name.lower(): str(value) for name, value in mail.items()}}, sys.stdout)
