"""Numbers and quotations in sentences."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def one_line(text: str, length: int = 200) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 1] + "…"


def dollars(amount: float) -> str:
    return "under $0.0001" if 0 < amount < 0.0001 else f"${amount:.4f}"
