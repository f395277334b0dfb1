"""Reads an amount such as `2` or `2 dozen`."""


def in_pieces(amount: str) -> int:
    number, _, unit = amount.partition(" ")
    return int(number) * (12 if unit == "dozen" else 1)
