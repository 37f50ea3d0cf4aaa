"""Each kind of deploy, as edits to the text of `version_one.py`."""

import re
from pathlib import Path

VERSION_ONE = Path(__file__).with_name("version_one.py").read_text()
BEFORE = ["pack", "fly", "stick"]

_NEW_STEP = '    @step\n    def insure(self):\n        self.log("insure")\n\n'
_INPUT = "    number: int = 1\n"
_WRAP = "(?=    @step\n    def pack)"

#: The edits, and what a run that was paused does once it is resumed.
HARMLESS = {
    "edited": ({'log\\("ship"': 'log("ship v2"'}, ["ship v2", "notify"]),
    "added_below": ({"(?=    @step\n    def notify)": _NEW_STEP}, ["ship", "insure", "notify"]),
    "added_above": ({_WRAP: _NEW_STEP}, ["insure", "ship", "notify"]),
    "reordered": ({"@step(?=\n    def ship)": '@step(after="notify")'}, ["notify", "ship"]),
    "optional_input": (
        {_INPUT: _INPUT + '    how: str = "post"\n', 'log\\("ship"': "log(self.how"},
        ["post", "notify"],
    ),
    "class_renamed_with_meta_name": (
        {
            "class Order": "class Sale",
            "\\Z": '\n    class Meta:\n        name = __name__ + ".Order"',
        },
        ["ship", "notify"],
    ),
}

#: The edits, and words from the reason that a paused run is blocked with.
STRANDING = {
    "reactor_renamed": ({"class Order": "class Sale"}, "give it Meta.name"),
    "completed_step_renamed": ({'(?<!")\\bpack\\b': "wrap"}, "no step 'pack'"),
    "unstarted_step_removed": ({"(?s)    @step\n    def notify.*": ""}, "no step 'notify'"),
    "element_step_renamed": ({'(?<!")stick': "glue"}, "no step 'labels.stick'"),
    "switch_case_removed": ({'"air": ByAir': ""}, "no step 'route(shipping.ByAir).fly'"),
    "kind_changed": ({"approval = .*": "approval = sleep(0)"}, "is now a sleep"),
    "stored_class_renamed": ({"Parcel": "Box"}, "Parcel"),
    "required_input": (
        {_INPUT: _INPUT + "    how: str\n", "ship\\(self": "ship(self, how"},
        "now needs 'how'",
    ),
}

#: The edits, the hook that can no longer run, its path, and words from the reason.
LOSING_A_HOOK = {
    "undo_removed": ({"    @pack.undo\n": ""}, "unpack", "pack", "had its undo"),
    "step_renamed": (STRANDING["completed_step_renamed"][0], "unpack", "pack", "had its undo"),
    "stored_class_renamed": ({"Parcel": "Box"}, "unpack", "pack", "Parcel"),
    "element_undo_removed": ({"    @stick.undo\n": ""}, "peel", "labels[0].stick", "had its undo"),
    "map_removed": ({"    labels = .*\n": ""}, "peel", "labels", "had its undo"),
    "case_renamed": ({"ByAir": "ByPlane"}, "unfly", "route", "no longer one of its cases"),
}


def source(edits):
    text = VERSION_ONE
    for pattern, replacement in edits.items():
        text, count = re.subn(pattern, replacement, text)
        assert count, pattern
    return text
