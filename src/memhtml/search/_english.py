"""What a query needs to know of English beyond Porter's stems."""

from typing import Final

_STOP_WORDS = """
a about after again all also am an and any are aren't as at be because been before being both but by can can't
could couldn't did didn't do does doesn't doing don't during each for from had hadn't has hasn't have haven't
having he her here hers herself him himself his how i i'd i'll i'm i've if in into is isn't it its itself just
me might more most much must my myself no nor not of on or other our ours ourselves shall she should shouldn't
so some such than that the their theirs them themselves then there these they they're this those to too us very
was wasn't we we'll we're we've were weren't what when where which while who whom whose why will with won't
would wouldn't you you're your yours yourself
"""

# Forms that are more often another word (left, rose, ground, bit) are not listed.
_IRREGULAR = """
become/became begin/began/begun break/broke/broken bring/brought build/built buy/bought catch/caught
child/children choose/chose/chosen come/came draw/drew/drawn drink/drank/drunk drive/drove/driven eat/ate/eaten
fall/fell/fallen feed/fed feel/felt fight/fought find/found fly/flew/flown foot/feet forget/forgot/forgotten
freeze/froze/frozen get/got/gotten give/gave/given go/goes/went/gone grow/grew/grown hang/hung hear/heard
hide/hid/hidden hold/held index/indices keep/kept know/knew/known lead/led lend/lent lose/lost make/made man/men
mean/meant meet/met mouse/mice pay/paid person/people ride/rode/ridden run/ran say/said see/saw/seen seek/sought
sell/sold send/sent shoot/shot show/shown sing/sang/sung sit/sat sleep/slept speak/spoke/spoken spend/spent
stand/stood steal/stole/stolen swim/swam take/took/taken teach/taught tell/told think/thought throw/threw/thrown
tooth/teeth understand/understood wake/woke/woken wear/wore/worn win/won woman/women write/wrote/written
"""

STOP_WORDS: Final = frozenset(_STOP_WORDS.split())
FORMS: Final = {form: group.split("/") for group in _IRREGULAR.split() for form in group.split("/")}
"""Every form of an irregular word, by any one of them."""
