"""The colour of each kind of hour: Okabe and Ito's, which colour-blind readers can tell apart."""

_BLUE, _SKY, _ORANGE, _GREEN, _VERMILION, _PURPLE = (
    "#0072b2",
    "#56b4e9",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
)

COLOURS = {
    "used": _BLUE,
    "busy": _BLUE,
    "idle": _ORANGE,
    "unmeasured": _SKY,
    "standby": _GREEN,
    "free": "#bcc3cc",
    "down": _VERMILION,
    "unprovisioned": _PURPLE,
    "unknown": "#5f6670",
}

SERIES = (_BLUE, _ORANGE, _GREEN, _SKY, _PURPLE, _VERMILION)
"""For things that people name, such as pools and teams. Any more of them share `OTHERS`."""
OTHERS = "#a3adba"
