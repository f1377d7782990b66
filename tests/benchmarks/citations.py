"""How well citations follow real code from one version to a later one, with the truth from parsers.

    python -m tests.benchmarks.citations [CORPUS ...]

Every function of the earlier version is cited, and checked in the later one, which is a folder with no git history.
The releases come from npm and PyPI through their own clients, into a temporary folder. It needs npm, and the
parsers and formatters that `nox -s bench` installs.
"""

import argparse
import ast
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from memhtml._citations.citing import Citer
from memhtml._citations.finding import Finder
from memhtml._citations.tree import Tree
from memhtml.effect import Do

HERE = Path(__file__).parents[2]
# The language, the package, its two versions and the folder of its source.
CORPORA = {
    "memhtml-1.0": ("python", "", "abfaea150471", "ff64c7fcde0c", "src"),
    "memhtml-1.1": ("python", "", "ff64c7fcde0c", "HEAD", "src"),
    "axios": ("javascript", "axios", "1.2.0", "1.7.9", "lib"),
    "undici": ("javascript", "undici", "5.28.4", "6.19.8", "lib"),
    "psutil": ("c", "psutil", "5.9.0", "6.1.1", "psutil"),
    "bitarray": ("c", "bitarray", "2.7.0", "3.0.0", "bitarray"),
}
KINDS = ("untouched", "reformatted", "flagged", "located")
GRAMMARS = {
    "javascript": ({"function_declaration", "generator_function_declaration", "method_definition"}, "*.js"),
    "c": ({"function_definition"}, "*.c"),
    "python": (set(), "*.py"),
}


class Function(NamedTuple):
    """``name`` includes what encloses it, and ``syntax`` is its tree, with no layout and no comments."""

    path: str
    name: str
    first: int
    last: int
    text: str
    syntax: str


def run(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True).stdout


def fetch(language, package, version, folder, into):
    with tempfile.TemporaryDirectory() as scratch:
        if language == "python":
            run(
                "git",
                "archive",
                "--prefix=package/",
                "-o",
                f"{scratch}/source.tar",
                version,
                folder,
                cwd=HERE,
            )
        elif language == "javascript":
            run("npm", "pack", "--silent", f"{package}@{version}", cwd=scratch)
        else:
            asked = ("--no-deps", "--no-binary", package, f"{package}=={version}")
            run(sys.executable, "-m", "pip", "download", *asked, cwd=scratch)
        [archive] = Path(scratch).iterdir()
        run("tar", "-xf", archive, "--strip-components=1", cwd=scratch)
        shutil.copytree(Path(scratch, folder), into / folder)


def reformat(language, top):
    """Another width, and other quotes or indentation, by the language's usual formatter."""
    if language == "python":
        style = ("--config", "format.quote-style='single'", "--config", "indent-width=2")
        run(
            sys.executable,
            "-m",
            "ruff",
            "format",
            "--isolated",
            "--no-cache",
            "--line-length=72",
            *style,
            top,
        )
    elif language == "javascript":
        run("npx", "--yes", "prettier@3", "--write", "--use-tabs", "--print-width=70", ".", cwd=top)
    else:
        style = "--style={BasedOnStyle: Google, ColumnLimit: 100, UseTab: Always, SortIncludes: false}"
        run("clang-format", "-i", style, *top.rglob("*.c"))


def python_functions(text):
    def below(node, names):
        for child in ast.iter_child_nodes(node):
            is_function = isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef)
            inner = (*names, child.name) if is_function or isinstance(child, ast.ClassDef) else names
            if is_function:
                first = min(part.lineno for part in (child, *child.decorator_list))
                yield inner, first, child.end_lineno, ast.dump(child)
            yield from below(child, inner)

    tree = ast.parse(text)
    for node in ast.walk(tree):  # a formatter indents docstrings anew
        if isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str):
            node.value.value = " ".join(node.value.value.split())
    return below(tree, ())


def grammar_functions(language, text):
    import tree_sitter

    grammar = tree_sitter.Language(__import__(f"tree_sitter_{language}").language())

    def syntax(node):
        parts = [child for child in node.children if "comment" not in child.type]
        if not parts or "string" in node.type.removeprefix("template_"):
            return node.text.decode().strip("'\"")
        parts = [syntax(child) for child in parts if child.type not in "(),;"]
        is_layout = node.type in ("parenthesized_expression", "formal_parameters") and len(parts) == 1
        return parts[0] if is_layout else f"{node.type}[{' '.join(parts)}]"

    def name_of(node):
        if node.type == "function_definition":
            while inner := node.child_by_field_name("declarator"):
                node = inner
            return [node.text.decode()]
        return [name.text.decode()] if (name := node.child_by_field_name("name")) else []

    def below(node, names):
        for child in node.named_children:
            inner = (*names, *name_of(child))
            if child.type in GRAMMARS[language][0] and not child.has_error:
                yield inner, child.start_point[0] + 1, child.end_point[0] + 1, syntax(child)
            yield from below(child, inner)

    return below(tree_sitter.Parser(grammar).parse(text.encode()).root_node, ())


def functions_in(language, top):
    functions = []
    for file in sorted(top.rglob(GRAMMARS[language][1])):
        text = file.read_text()
        lines = text.split("\n")
        parsed = python_functions(text) if language == "python" else grammar_functions(language, text)
        for names, first, last, syntax in parsed:
            own = "\n".join(lines[first - 1 : last])
            functions.append(Function(str(file.relative_to(top)), ".".join(names), first, last, own, syntax))
    return functions


def truth_of(old, namesakes, earlier):
    """What became of a function, and which later functions may be it. Where its name cannot tell, it is left out."""
    later = [new for new in namesakes if new.path == old.path]
    later = later or [new for new in namesakes if (new.path, new.name) not in earlier]
    if same := [new for new in later if new.text == old.text]:
        return "untouched", same
    if same := [new for new in later if new.syntax == old.syntax]:
        words = sorted(filter(str.isalnum, old.text))
        return ("reformatted" if words == sorted(filter(str.isalnum, same[0].text)) else "comments"), same
    if len(later) == 1 and earlier[old.path, old.name] == 1:
        return "edited", later
    return "unclear" if later else "removed", later


def is_at(finding, function, least):
    """Whether the lines found and the function's have this share of their union in common."""
    common = min(finding.last, function.last) - max(finding.first, function.first) + 1
    union = max(finding.last, function.last) - min(finding.first, function.first) + 1
    return finding.path == function.path and common / union >= least


def score(functions, evidence, later, top, show, counted):
    by_name, earlier = {}, Counter((old.path, old.name) for old in functions)
    for new in later:
        by_name.setdefault(new.name, []).append(new)
    by_syntax = {}
    for new in later:
        by_syntax.setdefault(new.syntax, []).append(new)
    finder, right, total = Finder(Tree(top), float("inf")), Counter(), Counter()
    finder.expect(evidence)
    for old, line in zip(functions, evidence, strict=True):
        kind, places = truth_of(old, by_name.get(old.name, []), earlier)
        if kind == "removed" and any(
            (new.path, new.name) not in earlier for new in by_syntax.get(old.syntax, ())
        ):
            continue  # it went into a class of another name
        found = finder.find(line)
        tests = {}
        if kind in ("untouched", "reformatted"):
            tests[kind] = found.state == "holds" and any(is_at(found, new, 1) for new in places)
        elif kind in ("edited", "removed"):
            tests["flagged"] = found.state in ("changed", "gone")
            if kind == "edited":
                tests["located"] = found.state == "changed" and is_at(found, places[0], 0.5)
        for name, passed in tests.items():
            if name not in counted:
                continue
            total[name] += 1
            right[name] += passed
            if show and not passed:
                print(
                    "   ",
                    name,
                    kind,
                    line.cite,
                    old.name,
                    found.state,
                    found.now,
                    [new[:4] for new in places[:1]],
                )
    return right, total


def measure(name, scratch, show):
    language, package, *versions, folder = CORPORA[name]
    old, new, formatted = (scratch / name / part for part in ("old", "new", "formatted"))
    if not formatted.exists():
        for version, top in zip(versions, (old, new), strict=True):
            fetch(language, package, version, folder, top)
        reformat(language, shutil.copytree(old, formatted))
    functions, citer = functions_in(language, old), Citer(scratch, old)
    with Do() as fx:
        evidence = [citer.cite(fx, [f"{each.path}:{each.first}-{each.last}"])[0] for each in functions]
    right, total = score(functions, evidence, functions_in(language, new), new, show, KINDS)
    more_right, more = score(
        functions, evidence, functions_in(language, formatted), formatted, show, ["reformatted"]
    )
    right, total = right + more_right, total + more
    shares = (f"{kind} {100 * right[kind] / max(total[kind], 1):.1f}% of {total[kind]:,}" for kind in KINDS)
    print(f"{name:12} {language:11}", ", ".join(shares), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", help=f"any of {', '.join(CORPORA)}; by default, all")
    parser.add_argument("--keep", type=Path, help="keep the downloads in this folder, for the next run")
    parser.add_argument("--misses", action="store_true", help="list each citation that was judged wrongly")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.corpora or CORPORA:
            measure(name, (given.keep or Path(scratch)).resolve(), given.misses)


if __name__ == "__main__":
    main()
