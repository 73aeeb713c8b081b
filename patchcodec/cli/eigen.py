"""`patchcodec eigen`."""

import json
import math
from dataclasses import asdict
from pathlib import Path

import click

from patchcodec.cli.common import check_free, going_on, one_line_errors
from patchcodec.cli.options import PATH, force_option, inputs_argument
from patchcodec.files.atomic import write_atomic
from patchcodec.files.messages import printable

LINE_WIDTH = 100


def _count_or_share(text: str) -> int | float:
    number = int(text) if text.isdigit() else float(text)
    if not (number > 0 and (isinstance(number, int) or number <= 1)):
        raise ValueError(f"{text} is neither a count nor a share up to 1.0")
    return number


method_option = click.option(
    "--method",
    type=click.Choice(["subspace", "weights"]),
    default="subspace",
    show_default=True,
    help="A PCA per label and the best reconstruction, or one PCA and the nearest weights.",
)
components_option = click.option(
    "--components",
    type=_count_or_share,
    metavar="K",
    help="The most to keep, or a share of the variance.  [default: 10 for subspace, 50 for weights]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _matrix(labels: list[str], counts: list[list[int]]) -> str:
    """Columns are headed by their labels where those fit, and otherwise by the numbers of the rows."""
    heads = labels
    if (max(map(len, labels)) + 1) * (len(labels) + 1) > LINE_WIDTH:
        heads = [str(number) for number in range(1, len(labels) + 1)]
        labels = [f"{head:>{len(heads[-1])}} {label}" for head, label in zip(heads, labels, strict=True)]
    rows = [heads, *([str(count) for count in row] for row in counts)]
    margin, width = max(map(len, labels)), max(len(cell) for row in rows for cell in row)
    return "\n".join(
        " ".join([label.ljust(margin), *(cell.rjust(width) for cell in row)])
        for label, row in zip(["", *labels], rows, strict=True)
    )


@click.group("eigen")
def command() -> None:
    """Recognise pictures, such as faces, by their eigenimages."""


@command.command()
@click.argument("folder", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The model file to write (.npz).")
@method_option
@components_option
@click.option("--draw", type=PATH, help="Draw the mean, the eigenimages and a picture rebuilt from them.")
@force_option
@one_line_errors
def fit(
    folder: Path, output: Path, method: str, components: float | None, draw: Path | None, force: bool
) -> None:
    """Learn from FOLDER, which holds a folder of pictures for each label."""
    from patchcodec.files.classifier_file import EigenClassifier
    from patchcodec.reports.common.samples import read_labelled

    check_free(force, output, draw)
    if draw and draw.resolve() == output.resolve():
        raise click.UsageError("the model and the drawing need different names")
    images, labels, _ = read_labelled(folder)
    classifier = EigenClassifier(method, components).fit(images, labels)
    if draw:
        from patchcodec.reports.drawings import draw_eigenimages, picture_kind

        sheet = draw_eigenimages(classifier, images[0], labels[0], picture_kind(draw.suffix))
        write_atomic(draw, sheet, overwrite=force)
    classifier.save(output)
    click.echo(printable(f"{output}: {len(set(labels))} labels from {len(images)} pictures"), err=True)


@command.command()
@click.argument("model", type=PATH)
@inputs_argument(kind=PATH)
@click.option(
    "--reject",
    type=click.FloatRange(min=0),
    default=math.inf,
    help="Call it a stranger beyond this distance.",
)
@json_option
@one_line_errors
def classify(model: Path, inputs: tuple[Path, ...], reject: float, as_json: bool) -> None:
    """Give each picture its nearest label, and its distance in grey levels."""
    from patchcodec.files.classifier_file import EigenClassifier
    from patchcodec.pca.eigenimages import check_size
    from patchcodec.reports.common.samples import named_images, read_pixels

    classifier, failed = EigenClassifier.load(model), list[Path]()
    for path in named_images(inputs).values():
        with going_on(path, failed):
            pixels = read_pixels(path)
            check_size(path, pixels.shape, classifier.shape)
            (match,) = classifier.classify([pixels], reject)
            label = "(stranger)" if match.label is None else printable(match.label)
            line = f"{printable(path)}\t{label}\t{match.distance:.2f}"
            click.echo(json.dumps({"file": str(path), **match._asdict()}) if as_json else line)
    if failed:
        raise SystemExit(1)


@command.command()
@click.argument("folder", type=PATH)
@method_option
@components_option
@click.option(
    "--train", type=click.IntRange(min=1), help="Pictures of each label to train on.  [default: half]"
)
@click.option("--splits", type=click.IntRange(min=1), default=10, show_default=True)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option(
    "--leave-one-out",
    is_flag=True,
    help="Instead, hold out in turn the files that share a name but for the suffix.",
)
@json_option
@one_line_errors
def evaluate(
    folder: Path,
    method: str,
    components: float | None,
    train: int | None,
    splits: int,
    seed: int,
    leave_one_out: bool,
    as_json: bool,
) -> None:
    """Measure the accuracy and the confusion matrix on pictures of FOLDER that are held out of training."""
    from patchcodec.files.classifier_file import EigenClassifier
    from patchcodec.pca import evaluation
    from patchcodec.reports.common.samples import read_labelled

    images, labels, paths = read_labelled(folder)
    masks = (
        evaluation.leave_one_out([path.stem for path in paths])
        if leave_one_out
        else evaluation.random_splits(labels, train, splits, seed)
    )
    score = evaluation.evaluate(EigenClassifier(method, components), images, labels, masks)
    text = (
        f"accuracy {score.accuracy:.1%} (deviation {score.deviation:.1%} over {score.splits} splits); "
        f"chance {score.chance:.1%}\n"
        f"median distance {score.own_distance:.1f} to the right label, "
        f"{score.other_distance:.1f} to the nearest other\n"
        "confusion matrix: a row for each true label, a column for each label given\n"
    ) + _matrix([printable(label) for label in score.labels], score.confusion)
    click.echo(json.dumps({"method": method, **asdict(score)}) if as_json else text)
