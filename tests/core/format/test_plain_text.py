"""The quick reading of a plain article agrees with the parser's."""

import random

from memhtml._core.format.html.markdown import article_text

PIECES = (
    "a",
    "é",
    " ",
    "\n",
    "\n\n",
    "\t",
    "\xa0",
    "```",
    ">",
    "&amp;",
    "&lt;",
    "&gt;",
    "lt;",
    "&",
    "&#96;",
    "\r",
)
BLOCKS = (
    "<p>{}</p>",
    "<figure><pre><code>{}</code></pre></figure>",
    '<figure><pre><code data-lang="c++">{}</code></pre></figure>',
)


def test_a_comment_that_forces_the_parser_changes_nothing():
    chance = random.Random(1)

    def text():
        return "".join(chance.choices(PIECES, k=chance.randrange(4)))

    for _ in range(3000):
        blocks = [block.format(text()) for block in chance.choices(BLOCKS, k=chance.randrange(3))]
        article = "\n".join([f"<p><mark>{text()}</mark>{text()}</p>", *blocks])
        html = f"<html>\n<body>\n<article>\n{article}\n</article>\n</body>\n</html>\n"
        assert article_text(html) == article_text(f"<!-- -->{html}"), html
