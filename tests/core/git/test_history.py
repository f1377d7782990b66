import random

from memhtml._core.git.history.queries import Step, changes_in, own_changes
from memhtml._core.git.process import attempt
from tests.support import git, ok


def test_a_commits_own_changes_are_those_that_its_diffs_from_all_parents_share(tmp_path):
    git(tmp_path, "init", "-q", "--bare")
    rng, script, parents = random.Random(1), "", []
    for number in range(60):
        parents.append(rng.sample(range(number), min(number, rng.choice([1, 2, 2, 3]))))
        script += f"commit refs/heads/b{number}\nmark :{number + 1}\ncommitter A <a@b.c> 1 +0000\ndata 0\n"
        script += "".join(f"{'merge' if at else 'from'} :{one + 1}\n" for at, one in enumerate(parents[-1]))
        for path in rng.sample(["a", "b/c", "b/é", "d", "d/e", ":f"], rng.randrange(4)):
            mode, content = rng.choice([644, 755]), rng.choice("xy")
            script += f"D {path}\n" if rng.random() < 0.3 else f"M {mode} inline {path}\ndata 1\n{content}\n"
    git(tmp_path, "fast-import", "--quiet", input=script)
    shas = git(tmp_path, "rev-parse", *(f"b{number}" for number in range(60))).split()
    commits = [(sha, *(shas[one] for one in some)) for sha, some in zip(shas, parents, strict=True)]
    steps = [Step(sha, parent) for sha, *some in commits for parent in some or [""]]
    diffs, expected = iter(ok(attempt("diff-tree", changes_in, tmp_path, steps))), []
    for some in parents:
        first, *others = [next(diffs) for _ in some or [""]]
        expected.append([change for path, change in first.items() if all(path in diff for diff in others)])
    assert [] in expected and sum(map(len, expected)) > 30
    assert ok(attempt("diff-tree", own_changes, tmp_path, commits)) == expected
