"""Text files as people save them."""

import re

from hypothesis import example, given
from hypothesis import strategies as st

from agents.files.encodings import SAMPLE, encoding_of, start_of_text
from tests.simulators.model import call
from tests.support.tool_calls import one, use

CHINESE = "姓名,部门,城市\r\n张三,研发部,北京\r\n"
SAVED = {
    "gbk": CHINESE,
    "utf-8": "\ufeff" + CHINESE,
    "utf-16-le": "\ufeff" + CHINESE,
    "utf-16-be": "\ufeff" + CHINESE,
    "cp950": "姓名,部門\r\n張三,研發部\r\n",
    "cp932": "名前,部署\r\n田中,営業部\r\n",
    "cp1251": "Имя,Отдел\r\nИван,Продажи\r\n",
    "cp1252": "Name,Größe\r\nMüller,5 €\r\n",
}


async def start(site, files):
    (folder := site.path / "shared").mkdir()
    for name, data in files.items():
        (folder / name).write_bytes(data)
    await site.configure([{"id": "main", "paths": {"shared": "write"}}]).start()
    return folder


@given(st.text(st.characters(codec="utf-8", min_codepoint=1)))
@example("page\x0cbreak")
@example("\x1b[31mred\x1b[0m\n")
@example("x+ZeVnLIqe- ~{<:Ky2;S{#,~}")
@example('html = "<meta charset=gbk>"')
@example("# coding: latin-1\né")
def test_utf_8_is_never_taken_for_anything_else(text):
    assert encoding_of(text.encode()) == "utf-8"


def test_a_damaged_byte_spoils_only_its_own_character():
    for text in (CHINESE, SAVED["cp932"], SAVED["cp1251"], SAVED["cp1252"], "Zażółć gęślą"):
        whole = text.encode()
        for at in range(len(whole)):
            data = whole[:at] + b"\xff" + whole[at + 1 :]
            assert start_of_text(data, encoding_of(data), 100) == data.decode(errors="replace")


def test_a_few_names_among_plain_rows_are_read_right():
    plain = "".join(f"{n},2026-01-04,Smith,shipped\r\n" for n in range(2000))
    names = {"gbk": "王伟 张三 已完成 深圳", "cp1252": "£5.20 20°C Søren", "cp1251": "Иван"}
    for encoding, each in names.items():
        for name in each.split():
            text = f"id,date,who,state,n\r\n{plain}" + f"1,2026-01-05,{name},shipped\r\n" * 9
            assert (data := text.encode(encoding)).decode(encoding_of(data)) == text


def test_a_sample_may_end_inside_a_character():
    for encoding in ("utf-8", "gb18030"):
        for lead in ("", "a", "ab"):
            for text in ("张三在研发部工作。", "张三,研发部,北京\n"):
                assert encoding_of((lead + text * (SAMPLE // 9)).encode(encoding)) == encoding


async def test_files_are_read_and_changed_in_their_own_encoding(site):
    folder = await start(site, {name: text.encode(name) for name, text in SAVED.items()})
    pages = await use(site, *(call("read", path=f"shared/{name}") for name in SAVED))
    for page, text in zip(pages, SAVED.values(), strict=True):
        assert page.partition("\n[Read as ")[0] == text.removeprefix("\ufeff")
    edits = (call("edit", path=f"shared/{n}", old_text=",", new_text=";", all=True) for n in SAVED)
    patch = "".join(
        f"*** Update File: shared/{name}\n*** Move to: shared/{name}.csv\n@@\n+{text.split()[1]}\n"
        for name, text in SAVED.items()
    )
    await use(site, *edits, call("apply_patch", input=patch))
    for name, text in SAVED.items():
        expected = f"{text.replace(',', ';')}{text.split()[1]}\r\n"
        assert (folder / f"{name}.csv").read_bytes() == expected.encode(name)


async def test_pages_add_up_to_the_text(site):
    text = "a" + "张三在研发部工作𠀀。" * 2000
    saved = {"gb18030": text, "utf-16-be": "\ufeff" + text}
    await start(site, {name: each.encode(name) for name, each in saved.items()})
    for name in saved:
        read, offset = "", 0
        while offset is not None:
            page = await one(site, "read", path=f"shared/{name}", offset=offset, chat=name)
            page, offset = re.fullmatch(r"(.*)\n.*(?:\n.*offset=(\d+)\)\])?", page).groups()
            read += page
        assert read == text
    assert "研发部" in await one(site, "read", path="shared/utf-16-be", offset=40_001)


async def test_text_that_the_encoding_cannot_hold_changes_nothing(site):
    folder = await start(site, {"a.csv": CHINESE.encode("gbk")})
    patch = "*** Add File: shared/b\n+b\n*** Update File: shared/a.csv\n@@\n+李四🎉"
    edit = call("edit", path="shared/a.csv", old_text="张三", new_text="李四🎉")
    for result in await use(site, edit, call("apply_patch", input=patch)):
        assert "saved as gbk, which cannot hold '🎉'" in result
    assert [each.read_bytes() for each in folder.iterdir()] == [CHINESE.encode("gbk")]
