"""What a chat calls things that have no name of their own."""

from crewgate.message import Attachment
from crewgate.phrases import Reason
from orchestration.crew import Crew
from store.tasks import RUN, Task

_ATTACHMENTS = {"image": "图片", "file": "文件", "voice": "语音", "forward": "转发的消息"}
# What adapters call a thing that came without a name.
_STAND_INS = {"photo.jpg": "图片", "voice.ogg": "语音", "video.mp4": "视频", "sticker": "表情"}
_TASKS = {
    RUN: "工作流",
    "question": "提问",
    "merge": "合并",
    "merge now": "合并",
    "document": "文档授权",
    "revocation": "撤销授权",
}


def attachment_label(crew: Crew, attachment: Attachment) -> str:
    kind, name = attachment.kind, attachment.name
    if name in _STAND_INS:
        return crew.say(Reason(name, _STAND_INS[name]))
    return name or crew.say(Reason(kind, _ATTACHMENTS.get(kind, "附件")))


def task_label(crew: Crew, task: Task) -> str:
    """Its agent, or else its kind."""
    kind = task.kind
    return crew.config.label_of(task.agent) or crew.say(Reason(kind, _TASKS.get(kind, "任务")))
