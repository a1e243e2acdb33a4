"""A real kernel shows a gallery that is the last line of a cell."""

import nbclient
import nbformat


def test_a_gallery_shows_itself_without_scripts(demo):
    truth, detections = map(str, demo)
    code = f"import deteval\ndeteval.evaluate({truth!r}, {detections!r}).gallery('misses', n=5)"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    nbclient.NotebookClient(notebook).execute()
    shown = notebook.cells[0].outputs[-1].data
    assert shown["text/html"].count('<img src="data:image/jpeg;base64,') == 5
    assert "<script" not in shown["text/html"]
    assert shown["text/plain"].count("Miss: ") == 5
