"""Feeds a picture to a vision encoder and then to its text model, as the processor qwen-vl does."""

import numpy as np

from support.logits import our_step


def patches(pixels, attributes):
    """Input rows and positions for RGB bytes [height, width, 3] whose sides need no resizing."""
    [patch], [merge] = (map(int, attributes[key]) for key in ("patch_size", "merge_size"))
    mean, deviation = (np.float32(attributes[key]) for key in ("mean", "std"))
    values = (np.float32(pixels) / 255 - mean) / deviation
    lines, columns = pixels.shape[0] // patch, pixels.shape[1] // patch
    rows, positions = [], []
    for block_y, block_x, y, x in np.ndindex(lines // merge, columns // merge, merge, merge):
        y, x = block_y * merge + y, block_x * merge + x
        square = values[y * patch : (y + 1) * patch, x * patch : (x + 1) * patch]
        rows.append([*square.transpose(2, 0, 1).ravel(), y / (lines - 1), x / (columns - 1)])
        positions.append([0, y, x])
    return {"inputs": rows, "positions": positions}


def encode(model, pixels, *settings):
    """Embeddings [lines, columns, width]."""
    attributes = our_step(model, "vision", [0] * 4, inputs=np.zeros(1 << 14)).attributes
    arrays = patches(pixels, attributes)
    rows = our_step(model, "vision", [0] * len(arrays["inputs"]), *settings, **arrays).outputs
    side = int(attributes["patch_size"][0] * attributes["merge_size"][0])
    return rows.reshape(pixels.shape[0] // side, pixels.shape[1] // side, -1)


def logits(model, pieces):
    """Each piece is a list of tokens, or the embeddings of a picture."""
    tokens, positions, embeddings, start = [], [], [], 0
    for piece in pieces:
        if isinstance(piece, list):
            tokens += piece
            positions += [[start + i] * 3 for i in range(len(piece))]
            start += len(piece)
        else:
            for y, x in np.ndindex(piece.shape[:2]):
                tokens.append(-1)
                positions.append([start, start + y, start + x])
                embeddings.append(piece[y, x])
            start += max(piece.shape[:2])
    return our_step(model, "main", tokens, positions=positions, embeddings=embeddings).outputs
