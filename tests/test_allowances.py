"""The markers that `remove_allowances.py` reads.

These allowances have none:

- minimiser: `step = 1` under label noise. A shared Hessian is under each fit's own, so no verdict is false without it.
  It stays because it decides more sets, and stored certificates rely on that.
- stopping: in `_while_definite`, the factors for balanced weights and for a scaler. The margins in its quarter and in
  the enlarged columns cover them on every input that we know.
- supply: the slack in `scaler_supply`, in `scaler_gain` and in the drift that `all_pulls` misses. The drifts' own slack
  covers them on every input that we know.
- softmax: a plane's `spread`. The allowance for the rounding of its shifts covers it on every input that we know.
- products: `growing`. The bound on a scaler's fixed pull covers it on every input that we know.
- conditions: the three terms for ridge's own rounding. The one for an inexact direction overlaps them.
- wald: the defect of a factor, `noise`, and the solver's drift in `swelling`. The factors' slack and the solver's error
  in the coefficient cover them on every input that we know.
"""

import subprocess
import sys
from pathlib import Path


def test_the_text_of_each_allowance_marker_occurs_once_in_its_file():
    script = Path(__file__).with_name("remove_allowances.py")
    listing = subprocess.run([sys.executable, script, "--list"], capture_output=True, text=True)
    assert listing.returncode == 0, listing.stderr
