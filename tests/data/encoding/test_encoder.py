import json

import pytest

from flipbound.data.encoding.encoder import Encoder, encoded
from flipbound.data.files import read_files
from flipbound.data.options import TableOptions
from flipbound.utils.matrices import dense

MIXED = "x,c,day,t,y\n1.5,a,2024-01-05,good film,0\n,b,,bad film,1\n3,,2024-03-15,good,2\n"


@pytest.mark.parametrize(
    ("content", "text"),
    [(MIXED + "4,a,2024-03-15,bad,0\n5,b,,odd,1\n6,b,,film,2\n", ("t",)), ("0 1:1 3:nan\n1 2:5 3:2\n1 3:4\n", ())],
)
def test_a_saved_encoding_gives_the_training_rows_their_features_again(save, content, text):
    read = read_files(save(content), None, TableOptions(label="y", text=text), for_model=True)
    data = encoded(read)
    encoder = Encoder(json.loads(json.dumps(data.encoding)))
    assert encoder.checked_width() == len(data.feature_names)
    assert dense(encoder.transform(read.X)).tolist() == dense(data.X).tolist()


def test_new_rows_are_filled_as_in_training_and_new_categories_have_no_feature(save, read):
    encoder = Encoder(read("x,c,y\n2,a,0\n4,b,1\n").encoding)
    rows = read_files(save("c,x,y\nz,,0\nb,7,1\n"), None, TableOptions(label="y")).X
    assert dense(encoder.transform(rows)).tolist() == [[2, 0, 0], [7, 0, 1]]
    assert encoder.notes == [
        "Column 'x': filled 1 missing cell as in training.",
        "Column 'c': training had no 'z', which add nothing to a score.",
    ]
