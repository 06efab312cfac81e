"""Generated pictures, and messages that show them."""

import base64
import io

import numpy as np
from PIL import Image


def noise(seed, width=88, height=72):
    values = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    return Image.fromarray(values)


def saved(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def part_with(file):
    url = "data:image/png;base64," + base64.b64encode(file).decode()
    return {"type": "image_url", "image_url": {"url": url}}


def showing(file, text="1"):
    return {"role": "user", "content": [{"type": "text", "text": text}, part_with(file)]}


def show(talk, server, image):
    """Appends a message with the picture, and its reply."""
    talk.messages.append(showing(saved(image), talk.digits(20)))
    talk.last = talk.ask(server, talk.messages, len(talk.messages))
    talk.messages.append({"role": "assistant", "content": talk.last.text})
    return talk.last


def encodings(server):
    return server.log().count("encoded a picture")
