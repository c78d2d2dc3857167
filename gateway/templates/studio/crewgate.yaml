# «A studio: Director plans, three make, Reviewer checks. The steps are in workflows/production.yaml.¦工作室：Director 策划，三人制作，Reviewer 把关。步骤见 workflows/production.yaml。»
# «To give an agent a model of its own, replace its *usual. `talks_to` gives the only edges between them.¦要给某位成员单独指定模型，替换它的 *usual 即可。成员之间只能沿 `talks_to` 传递消息。»
#include locale.yaml
defaults:
  model: &usual script/rehearsal   # «provider/model, such as deepseek/deepseek-flash¦服务商/模型，例如 deepseek/deepseek-flash»

context:   # «all read it; only Director may change it¦所有人可读，只有 Director 能修改»
  values:
    audience: «everyone from ten years old¦十岁以上的所有人»
    style: «warm, simple and colourful¦温暖、简洁、色彩明快»
  writers: [director]

agents:
  - id: director
    name: Director«¦
    aliases: [导演]»
    default: true
    description: «Plans the piece and hands it over.¦策划作品，交付成果。»
    model: *usual
    temperature: 0.5
    output_format: «short Markdown sections, the most important first¦简短的 Markdown 小节，重要的在前»
    talks_to: [writer, coder, artist, reviewer]
    tools: {allow: [group:fs, group:memory, group:projects, ask_human, schedule, message]}

  - id: writer
    name: Writer«¦
    aliases: [编剧]»
    description: «Writes the words.¦撰写文字。»
    model: *usual
    temperature: 0.9
    output_format: «the file's path, then the full text¦文件路径，然后是全文»

  - id: coder
    name: Coder«¦
    aliases: [程序]»
    description: «Builds the page.¦制作页面。»
    model: *usual
    temperature: 0.2
    output_format: «for each file its path, the kind of change, and what it does¦每个文件的路径、改动类型和作用»
    talks_to: [writer]   # «for a label or a line¦需要一句文案时可以问编剧»

  - id: artist
    name: Artist«¦
    aliases: [美术]»
    description: «Makes the picture.¦绘制图片。»
    model: *usual
    temperature: 1.0
    output_format: «the picture's file name, the prompt used, and a line of alt text¦图片文件名、所用提示词，以及一句替代文本»
    tools: {allow: [image_generate, read, memory_get]}

  - id: reviewer
    name: Reviewer«¦
    aliases: [审核]»
    description: «Checks the parts against the plan.¦对照策划审核各部分。»
    model: *usual
    temperature: 0
    output_format: «the verdict on the first line, then numbered reasons¦第一行是结论，随后是带编号的理由»
    tools: {allow: [read, memory_get]}

services:
  # «Needs OPENAI_API_KEY in .env, or name another provider's image model. Set `price` to what one picture costs you.¦需要在 .env 中填写 OPENAI_API_KEY，也可改用其他服务商的图片模型。`price` 请填一张图的实际价格。»
  image: {model: openai/gpt-image-2, price: 0.21}

budget: {per_request: 2, per_project: 10, daily: 20}

#include bots.yaml
