#include replies.yaml
  - {agent: director, when: «Plan this piece¦策划这个作品», say: "«The plan: Writer gives four lines, Coder one page, and Artist one picture.¦策划：Writer 写四行文字，Coder 做一个页面，Artist 画一张图。»"}
  - {agent: director, when: «hand the piece over¦交付作品», say: "«On a real model I would now send you the page and its picture.¦换成真实模型后，我现在会把页面和图片发给你。»"}
  - agent: director
    when: «\b(build|make|create|write|draw)\b¦做|写|画|make»
    call: {project_create: {name: demo, template: production}}
  - {agent: director, after: tool, say: "«The project is called demo; a rehearsal has only this one.¦项目名为 demo，演练只有这一个项目。»"}
  - {agent: writer, when: Sent back, say: "«The second draft has a happy ending.¦第二稿有了圆满的结局。»"}
  - {agent: writer, say: "«The first draft has no ending yet.¦第一稿还没有结局。»"}
  - {agent: coder, say: "«One page, with a place for the text and the picture.¦一个页面，留好了文字和图片的位置。»"}
  - {agent: artist, say: "«On a real model I would generate the picture.¦换成真实模型后，我会生成图片。»"}
  - {agent: reviewer, when: «happy ending¦圆满的结局», say: "APPROVED\n«It has an ending now.¦现在有结局了。»"}
  - {agent: reviewer, say: "REVISE @Writer\n«1. It needs an ending.¦1. 需要一个结局。»"}
  - say: «Try "make a birthday card with a fox" to watch a piece be planned, made, sent back and approved.¦试试“做一张有狐狸的生日贺卡”，看一个作品如何策划、制作、退回和通过。»
