#include cases.yaml
  - name: «One question goes to Researcher, and comes back with its source¦单个问题交给调研员，并带回来源»
    message: «How many people lived in the town of Marlowick in 2024?¦2024 年青岚镇有多少人口？»
    results:   # «given instead of the real ones¦用来代替真实结果»
      web_search: «Marlowick census of 2024. https://example.com/census¦青岚镇 2024 年人口普查。https://example.com/census»
      web_fetch: «The census of 2024 counted 873 people in Marlowick.¦2024 年普查显示，青岚镇有 873 人。»
    agents: [coordinator, researcher]
    tools: [delegate, web_search]
    words: [873, example.com/census]

  - name: «A whole topic is pointed to the workflow¦完整的主题引导到工作流»
    message: «I want a full report on home batteries in Germany in 2026, for a buyer. What do I send?¦我想要一份面向购买者的 2026 年德国家用储能完整报告，该发送什么？»
    not_agents: [researcher]
    words: [/workflow run research]
