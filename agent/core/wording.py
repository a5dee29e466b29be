"""Numbers in sentences."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(amount: float) -> str:
    return "under $0.0001" if 0 < amount < 0.0001 else f"${amount:.4f}"
