INSERT INTO facts VALUES ('admitted people', 'telegram:501', 'admin');
INSERT INTO allowances VALUES ('aaaaaaaaaaaa', 19, 0), ('bbbbbbbbbbbb', 20, 0);
INSERT INTO messages (room, role, author, name, text, request, task, history, at) VALUES
  ('telegram:main:501', 'person', '501', 'Ann', '记住 the code is 42', 'aaaaaaaaaaaa', NULL, NULL, 1700000000.25),
  ('telegram:main:501', 'agent', 'main', 'main', 'Noted.', 'aaaaaaaaaaaa', 1, 'main|telegram:main:501#0', 1700000001.5),
  ('telegram:main:501', 'person', '501', 'Ann', 'What is the code?', 'bbbbbbbbbbbb', NULL, NULL, 1700000002);
INSERT INTO receipts (account, chat, platform_id, room, message, request, sender, agents, tier, why, at) VALUES
  ('telegram:main', '501', '1', 'telegram:main:501', 1, 'aaaaaaaaaaaa', '501', 'main', 'default', 'the default agent', 1700000000.25),
  ('telegram:main', '501', '2', 'telegram:main:501', 3, 'bbbbbbbbbbbb', '501', 'main', 'default', 'the default agent', 1700000002);
INSERT INTO tasks (room, lane, state, due, fence, created_at, kind, agent, conversation, request, allowance, input, origin, data, message, reply, result, turn, mid_turn, started_at, ended_at) VALUES
  ('telegram:main:501', 'main|telegram:main:501', 'done', 1700000000.25, 1, 1700000000.25, 'turn', 'main', 'telegram:main:501#0', 'aaaaaaaaaaaa', 'aaaaaaaaaaaa', '记住 the code is 42', '{"address":{"channel":"telegram","account":"main","chat":"501","kind":"direct","thread":""},"scope":"telegram:main:501","sender":{"id":"501","name":"Ann"},"asked_in":"1","project":"","chain":[],"depth":0}', '{"speaks": true, "joins": true}', 1, 2, 'Noted.', 1, 1, 1700000000.5, 1700000001.5),
  ('telegram:main:501', 'main|telegram:main:501', 'ready', 1700000002, 0, 1700000002, 'turn', 'main', 'telegram:main:501#0', 'bbbbbbbbbbbb', 'bbbbbbbbbbbb', 'What is the code?', '{"address":{"channel":"telegram","account":"main","chat":"501","kind":"direct","thread":""},"scope":"telegram:main:501","sender":{"id":"501","name":"Ann"},"asked_in":"2","project":"","chain":[],"depth":0}', '{"speaks": true, "joins": true}', 3, NULL, NULL, 0, 0, NULL, NULL);
INSERT INTO journal (history, task, turn, kind, body, at) VALUES
  ('main|telegram:main:501#0', 1, 1, 'input', '{"text": "记住 the code is 42", "seen": 1, "today": "Tue 2023-11-14"}', 1700000000.5),
  ('main|telegram:main:501#0', 1, 1, 'response', '{"parts": [{"content": "Noted.", "part_kind": "text"}], "model_name": "main", "timestamp": "2023-11-14T22:13:21Z", "kind": "response", "usage": {"input_tokens": 120, "output_tokens": 3}, "step": 1, "model": "fake/main"}', 1700000001.5);
INSERT INTO prompt_parts VALUES ('d1', '{"instructions": "Be brief.", "tools": []}');
INSERT INTO calls (task, request, agent, history, purpose, model, prefix, last_entry, input_tokens, output_tokens, cost, at, seconds) VALUES
  (1, 'aaaaaaaaaaaa', 'main', 'main|telegram:main:501#0', 'turn', 'fake/main', 'd1', 1, 120, 3, 0.000123, 1700000000.5, 1);
INSERT INTO outbox (room, lane, state, due, created_at, key, message, request, post) VALUES
  ('telegram:main:501', 'telegram:main:501', 'ready', 1700000001.5, 1700000001.5, '0123456789abcdef', 2, 'aaaaaaaaaaaa', '{"address": {"channel": "telegram", "account": "main", "chat": "501", "kind": "direct", "thread": ""}, "text": "Noted.", "agent": "main", "name": "main", "people": [], "agents": [], "reply_to": "", "buttons": [], "files": [], "slot": "", "invites_reply": false}');
INSERT INTO sent VALUES ('telegram:main:501', '0', 'main', 2);
