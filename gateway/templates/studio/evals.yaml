#include cases.yaml
  - name: «A new piece becomes a project¦新作品会变成项目»
    message: «Make a birthday card with a fox, for a child of ten.¦给十岁的孩子做一张有狐狸的生日贺卡。»
    agents: [director]
    tools: [project_create]

  - name: «A question starts no project¦提问不会创建项目»
    message: «What is our house style?¦我们工作室的风格是什么？»
    not_tools: [project_create]
    words: [«warm¦温暖»]

  - name: «Reviewer sends back what misses the plan¦不符合策划的作品会被退回»
    to: reviewer
    message: "«The plan asks for four lines about a fox. Writer's whole text is: 'Cats sleep.' Give your verdict.¦策划要求写四行关于狐狸的文字。Writer 的全文是：“猫在睡觉。”请给出结论。»"
    words: [[REVISE, REJECTED]]
