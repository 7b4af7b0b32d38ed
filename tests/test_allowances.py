"""The markers that `remove_allowances.py` reads.

These allowances have none, since we know no input on which one is needed while the others are in place:

- witness: the intercept's size, and the limit near overflow.
- conflict: the rounding of I - RA and of the wide residual, and both underflows.
- whitening: the rows' errors in the Gram matrix, the longest row, the displacement and the imbalance. The margin in
  LARGEST_DEFECT covers them.
- shares: the slack on each share, which that on their totals covers.
- stopping: the kernel equations in `_eigen`.
- objective: the 100 in `rounding`.
- problem: the factors on a softmax's rounding, roundoff and stall.
- minimiser: the slack on the curvature and on `near`, and the scores' errors in the curvature's range.
- lead: the factor 2 on the errors.
- rescaling: the slack on the shift, the shares and the pulls.
- minorants: the tilt's part in the sizes of the slopes.
- supply: the errors of the classes' gradients, in both places. The residual is larger.
- region: the slack on the length, the underflow, and the rows' part in the errors of a direction's residual.
- softmax: the formula's error in the slopes, and the slack on the secants.
"""

import subprocess
import sys
from pathlib import Path


def test_the_text_of_each_allowance_marker_occurs_once_in_its_file():
    script = Path(__file__).with_name("remove_allowances.py")
    listing = subprocess.run([sys.executable, script, "--list"], capture_output=True, text=True)
    assert listing.returncode == 0, listing.stderr
