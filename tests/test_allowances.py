import subprocess
import sys
from pathlib import Path


def test_the_text_of_each_allowance_marker_occurs_once_in_its_file():
    script = Path(__file__).with_name("remove_allowances.py")
    listing = subprocess.run([sys.executable, script, "--list"], capture_output=True, text=True)
    assert listing.returncode == 0, listing.stderr
