import shutil

from capture_app.export.publish.set_folder import read_published
from capture_app.gui.review.publish_dialog import PublishDialog
from capture_app.storage.library import relabel


def test_the_dialog_publishes_and_comes_back_with_the_card(open_window, wait, take, tmp_path):
    for name, choice in (("-yard", "keep"), ("hall", "undecided")):
        relabel(shutil.copytree(take, tmp_path / "takes" / name), scene=name, choice=choice)
    with open_window(take) as window:
        core, jobs = window.library._core, window.library.jobs
        wait(lambda: len(core.library.takes or ()) == 2)
        window.ask_to_publish()
        dialog = window.findChild(PublishDialog)
        assert "Takes: 1 of 2. Good cycles: 2." in dialog.summary.text() and "lacks its title" in dialog.summary.text()
        dialog.choose(out := tmp_path / "set")
        dialog.title.setText("--Yards")
        dialog.authors.setText("Doe, J.; Roe, R.")
        dialog.citation.setPlainText("@misc{a,\n year={2027}}")
        dialog.choosers["-yard"].setCurrentText("test")
        dialog.publish_button.click()
        wait(lambda: "Published" in jobs.message.text() or "✗" in jobs.message.text())
        assert "lacks its licence" in jobs.message.text()
        dataset = read_published(out)
        assert dataset.splits == {"-yard": "test"} and len(dataset.sequences) == 2
        assert dataset.settings.authors == ("Doe, J.", "Roe, R.")
        again = PublishDialog(window, core, jobs)
        assert (again.title.text(), again.choosers["-yard"].currentText()) == ("--Yards", "test")
        assert again.citation.toPlainText() == "@misc{a,\n year={2027}}"
        again.reject()
