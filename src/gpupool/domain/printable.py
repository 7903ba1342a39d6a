"""Text from outside, as one line that cannot steer a terminal."""


def printable(text: str, instead: str = "?") -> str:
    if text.isprintable():
        return text
    return "".join(one if one.isprintable() else instead for one in text)
