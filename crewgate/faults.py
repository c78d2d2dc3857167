"""Says in plain words what pydantic found wrong with a value, for files, forms and the API alike."""

from pydantic_core import ErrorDetails

from crewgate.errors import ErrorWithReason
from crewgate.phrases import Phrase, Reason

# By pydantic's name for the fault, or else by that name's first word.
_WORDS = {
    "missing": Phrase("this is required", "这一项必填"),
    "extra_forbidden": Phrase("There is no such field", "没有这个字段"),
    "int": Phrase("write a whole number", "这里应是整数"),
    **dict.fromkeys(("float", "decimal"), Phrase("write a number", "这里应是数字")),
    "finite_number": Phrase("write a finite number", "这里应是有限的数字"),
    "bool": Phrase("write true or false", "这里应是 true 或 false"),
    "string": Phrase("write text", "这里应是文本"),
    **dict.fromkeys(("list", "tuple", "set", "frozen"), Phrase("write a list", "这里应是列表")),
    **dict.fromkeys(
        ("dict", "model", "mapping", "dataclass"), Phrase("write keys and values", "这里应是键值对")
    ),
    **dict.fromkeys(
        ("date", "datetime"), Phrase("write a date such as 2027-03-31", "请写日期，例如 2027-03-31")
    ),
    **dict.fromkeys(("literal", "enum"), Phrase("write {expected}", "这里应是 {expected}")),
    "greater_than": Phrase("it must be more than {gt}", "应大于 {gt}"),
    "greater_than_equal": Phrase("it must be at least {ge}", "不能小于 {ge}"),
    "less_than": Phrase("it must be less than {lt}", "应小于 {lt}"),
    "less_than_equal": Phrase("it must be at most {le}", "不能大于 {le}"),
    "too_short": Phrase("give at least {min_length}", "至少要有 {min_length} 项"),
    "too_long": Phrase("give at most {max_length}", "最多只能有 {max_length} 项"),
    "string_too_short": Phrase(
        "write at least {min_length} characters", "至少要有 {min_length} 个字符"
    ),
    "string_too_long": Phrase(
        "write at most {max_length:,} characters", "不能超过 {max_length:,} 个字符"
    ),
    "string_pattern_mismatch": Phrase(
        "it must fit the pattern `{pattern}`", "应符合格式 `{pattern}`"
    ),
    "json_invalid": Phrase("this is not JSON: {error}", "不是合法的 JSON：“{error}”"),
    "recursion_loop": Phrase("it is nested to too great a depth", "嵌套层数过多"),
}
_BLANK = Reason("it cannot be empty", "不能为空")
_OTHER = Reason("this value cannot be used here", "这里不能使用这个值")


def plain_fault(detail: ErrorDetails) -> Reason:
    """Without the input, which may be huge or a secret."""
    kind, context = detail["type"], dict(detail.get("ctx", {}))
    if isinstance(cause := context.get("error"), Exception):  # from a check of our own
        return cause.reason if isinstance(cause, ErrorWithReason) else Reason.quoted(str(cause))
    if context.get("min_length") == 1 or context.get("pattern") == r"\S":
        return _BLANK
    if listed := context.get("expected"):
        context["expected"] = Reason(str(listed), str(listed).replace(" or ", " 或 "))
    phrase = _WORDS.get(kind) or _WORDS.get(kind.partition("_")[0])
    return phrase.reason(**context) if phrase else _OTHER
