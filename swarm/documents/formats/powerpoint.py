"""Rewriting as ordinary text what anydoc skips in a PowerPoint file."""

from swarm.documents.formats.package import Package, every, value, words
from swarm.documents.formats.reading import LOWERED, RAISED, Reading, comment


def reveal(package: Package, reading: Reading) -> list[str]:
    notes, slides = [], package.targets("ppt/presentation.xml", "slide")
    for number, listed in enumerate(every(package.xml("ppt/presentation.xml"), "sldId"), 1):
        name = next((slides[key] for key in listed.attrib.values() if key in slides), "")
        for run in every(package.xml(name), "r"):
            shift, text = (value(run.find("{*}rPr"), "baseline") or "0").rstrip("%"), run.find("{*}t")
            if float(shift) and text is not None:
                text.text = (text.text or "").join(RAISED if float(shift) > 0 else LOWERED)
        for shape in every(package.xml(name), "sp"):
            if value(holder := shape.find(".//{*}ph"), "type") == "ftr" and holder is not None:
                holder.attrib.clear()  # anydoc skips a footer.
        for part in package.targets(name, "comments").values():
            notes += [f"Slide {number}:{comment(words(one))}" for one in every(package.xml(part), "cm")]
    return [*notes, *package.charts()]
