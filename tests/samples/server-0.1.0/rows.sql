INSERT INTO "workspaces" VALUES('support','{"allowed_providers": ["*"], "allowed_models": ["*"], "allowed_tools": ["*"], "allowed_task_packs": ["*"], "network_modes": ["offline"], "max_runs_per_day": 1000, "publication_requires_approval": true}','{"runs": null, "storage_bytes": 10737418240}',0,'',0,10,10,'c7e1fff38bf8a79847359d793e69e62776c335168d99775a0406adce622ed15c');
INSERT INTO "approvals" VALUES('support','apr-4a8939be99d4ba66','publish_baseline','{"name": "main", "agent": "sample:agent", "tasks": 1, "runs": 6, "sha256": "a32281c03b2674e7912a80f6ac3037ffbf2dac01be716dc2e961834cbb1a02b3"}','{
  "baseline_version": 1,
  "sweep_id": "a0b2a7cb1298",
  "created_at": "2026-12-31T09:57:28.047017+00:00",
  "compatibility_key": "protocol=1;trace=1;result=1",
  "agent": "sample:agent",
  "scripted": false,
  "config": {
    "model": "small"
  },
  "conditions": {
    "image": "null",
    "max_cost": "null",
    "max_tokens": "null",
    "run_code": "false",
    "sandbox": "auto",
    "user_model": "null"
  },
  "tasks": {
    "demo/answer": {"fingerprint":"57c1ba9be58eac0c42abb836829b89c765dd84eb6b65684644f1e9d37548c381","version":"1.0.0","planned":6,"samples":{"success":[6,6,6,1,1],"score":[6,6,6,1,1],"steps":[6,12,24,2,2],"tool_calls":[6,6,6,1,1],"failed_tool_calls":[6,0,0,0,0],"invalid_tool_calls":[6,0,0,0,0],"repeated_calls":[6,0,0,0,0],"workspace_violations":[6,0,0,0,0],"wall_ms":[6,190.951,6125.845701,28.885,34.731],"unnecessary_changes":[6,0,0,0,0]}}
  }
}
','pending','[]','root',NULL,NULL,'2026-12-31T09:57:52.547822+00:00');
INSERT INTO "approvals" VALUES('support','apr-879b220d771e85b6','publish_baseline','{"name": "main", "agent": "sample:agent", "tasks": 1, "runs": 1, "sha256": "555902a6ac56c97a954634355e4a35e4c727a069092ee866a5e0c75115e50346"}',NULL,'approved','[]','root','root','2026-12-31T09:57:53.216978+00:00','2026-12-31T09:57:52.912770+00:00');
INSERT INTO "approvals" VALUES('support','apr-0a7514a180aa91e1','publish_baseline','{"name": "main", "agent": "sample:agent", "tasks": 1, "runs": 6, "sha256": "a32281c03b2674e7912a80f6ac3037ffbf2dac01be716dc2e961834cbb1a02b3"}','{
  "baseline_version": 1,
  "sweep_id": "a0b2a7cb1298",
  "created_at": "2026-12-31T09:57:28.047017+00:00",
  "compatibility_key": "protocol=1;trace=1;result=1",
  "agent": "sample:agent",
  "scripted": false,
  "config": {
    "model": "small"
  },
  "conditions": {
    "image": "null",
    "max_cost": "null",
    "max_tokens": "null",
    "run_code": "false",
    "sandbox": "auto",
    "user_model": "null"
  },
  "tasks": {
    "demo/answer": {"fingerprint":"57c1ba9be58eac0c42abb836829b89c765dd84eb6b65684644f1e9d37548c381","version":"1.0.0","planned":6,"samples":{"success":[6,6,6,1,1],"score":[6,6,6,1,1],"steps":[6,12,24,2,2],"tool_calls":[6,6,6,1,1],"failed_tool_calls":[6,0,0,0,0],"invalid_tool_calls":[6,0,0,0,0],"repeated_calls":[6,0,0,0,0],"workspace_violations":[6,0,0,0,0],"wall_ms":[6,190.951,6125.845701,28.885,34.731],"unnecessary_changes":[6,0,0,0,0]}}
  }
}
','pending','[]','root',NULL,NULL,'2026-12-31T09:57:53.398027+00:00');
INSERT INTO "audit_entries" VALUES('support',1,'2026-12-31T09:57:42.944019+00:00','(operator)','token.issued','root','as admin, until 2027-03-31T09:57:42.917911+00:00','','294e8f5c87a6ebb1a0020b111c546f1f38a52efe016b513b14cbdeba2a908fbb');
INSERT INTO "audit_entries" VALUES('support',2,'2026-12-31T09:57:51.329274+00:00','root','sweep.uploaded','a0b2a7cb1298','55928 bytes','294e8f5c87a6ebb1a0020b111c546f1f38a52efe016b513b14cbdeba2a908fbb','22385c6c711f7df7d8ecd16d5f0ab7df7597b1d7371a8f36ceb9131c44c3d8b3');
INSERT INTO "audit_entries" VALUES('support',3,'2026-12-31T09:57:51.713745+00:00','root','sweep.uploaded','8469fa445cf3','61117 bytes','22385c6c711f7df7d8ecd16d5f0ab7df7597b1d7371a8f36ceb9131c44c3d8b3','787da4748f49383448f677d0be1bd973f7a1c2de8bef849db805eec067202a0f');
INSERT INTO "audit_entries" VALUES('support',4,'2026-12-31T09:57:51.997376+00:00','root','sweep.uploaded','16e3f7248802','25743 bytes','787da4748f49383448f677d0be1bd973f7a1c2de8bef849db805eec067202a0f','0b5de8193aace29e762ec6e70c672475c4389c10817ca2e68fb23fddf1362b05');
INSERT INTO "audit_entries" VALUES('support',5,'2026-12-31T09:57:52.303292+00:00','root','sweep.uploaded','5103883f1120','14023 bytes','0b5de8193aace29e762ec6e70c672475c4389c10817ca2e68fb23fddf1362b05','8196157d342aa232bc7dfbe508f8cff93a3207aa1a566482144fb7a0b9a31ff0');
INSERT INTO "audit_entries" VALUES('support',6,'2026-12-31T09:57:52.548474+00:00','root','approval.requested','apr-4a8939be99d4ba66','publish_baseline','8196157d342aa232bc7dfbe508f8cff93a3207aa1a566482144fb7a0b9a31ff0','e76e5792a4de5bcea2b9cef0a97657a6e32c43415a2a5dc7eaf71bbe0e5cb8d8');
INSERT INTO "audit_entries" VALUES('support',7,'2026-12-31T09:57:52.913022+00:00','root','approval.requested','apr-879b220d771e85b6','publish_baseline','e76e5792a4de5bcea2b9cef0a97657a6e32c43415a2a5dc7eaf71bbe0e5cb8d8','dbd67022f13ec6d01739d91043ebed473cdb29a71a2910ab1ac86c12a365843b');
INSERT INTO "audit_entries" VALUES('support',8,'2026-12-31T09:57:53.217013+00:00','root','approval.approved','apr-879b220d771e85b6','publish_baseline','dbd67022f13ec6d01739d91043ebed473cdb29a71a2910ab1ac86c12a365843b','9897e362301d038bb08a34cc5b97841c75ba7b297210f1374e706cc83b102857');
INSERT INTO "audit_entries" VALUES('support',9,'2026-12-31T09:57:53.262102+00:00','root','baseline.published','main','sha256 555902a6ac56c97a954634355e4a35e4c727a069092ee866a5e0c75115e50346','9897e362301d038bb08a34cc5b97841c75ba7b297210f1374e706cc83b102857','6b40b19fe7aaa72a7ffafb686830fb525253c4bc3a3c029aaeb08a2d4cf70e8d');
INSERT INTO "audit_entries" VALUES('support',10,'2026-12-31T09:57:53.398378+00:00','root','approval.requested','apr-0a7514a180aa91e1','publish_baseline','6b40b19fe7aaa72a7ffafb686830fb525253c4bc3a3c029aaeb08a2d4cf70e8d','c7e1fff38bf8a79847359d793e69e62776c335168d99775a0406adce622ed15c');
INSERT INTO "baselines" VALUES('support','main','sample:agent',1,1,'{
  "baseline_version": 1,
  "sweep_id": "5103883f1120",
  "created_at": "2026-12-31T09:57:37.042230+00:00",
  "compatibility_key": "protocol=1;trace=1;result=1",
  "agent": "sample:agent",
  "scripted": false,
  "config": {
    "model": "large"
  },
  "conditions": {
    "image": "null",
    "max_cost": "null",
    "max_tokens": "null",
    "run_code": "false",
    "sandbox": "auto",
    "user_model": "null"
  },
  "tasks": {
    "demo/answer": {"fingerprint":"57c1ba9be58eac0c42abb836829b89c765dd84eb6b65684644f1e9d37548c381","version":"1.0.0","planned":1,"samples":{"success":[1,1,1,1,1],"score":[1,1,1,1,1],"steps":[1,2,4,2,2],"tool_calls":[1,1,1,1,1],"failed_tool_calls":[1,0,0,0,0],"invalid_tool_calls":[1,0,0,0,0],"repeated_calls":[1,0,0,0,0],"workspace_violations":[1,0,0,0,0],"wall_ms":[1,13.564,183.982096,13.564,13.564],"unnecessary_changes":[1,0,0,0,0]}}
  }
}
','root','2026-12-31T09:57:53.261952+00:00');
INSERT INTO "events" VALUES('support',1,'token.issued','root','2026-12-31T09:57:42.970968+00:00');
INSERT INTO "events" VALUES('support',2,'sweep.uploaded','a0b2a7cb1298','2026-12-31T09:57:51.344864+00:00');
INSERT INTO "events" VALUES('support',3,'sweep.uploaded','8469fa445cf3','2026-12-31T09:57:51.727197+00:00');
INSERT INTO "events" VALUES('support',4,'sweep.uploaded','16e3f7248802','2026-12-31T09:57:51.998058+00:00');
INSERT INTO "events" VALUES('support',5,'sweep.uploaded','5103883f1120','2026-12-31T09:57:52.304033+00:00');
INSERT INTO "events" VALUES('support',6,'approval.requested','apr-4a8939be99d4ba66','2026-12-31T09:57:52.549206+00:00');
INSERT INTO "events" VALUES('support',7,'approval.requested','apr-879b220d771e85b6','2026-12-31T09:57:52.913631+00:00');
INSERT INTO "events" VALUES('support',8,'approval.approved','apr-879b220d771e85b6','2026-12-31T09:57:53.231569+00:00');
INSERT INTO "events" VALUES('support',9,'baseline.published','main','2026-12-31T09:57:53.263158+00:00');
INSERT INTO "events" VALUES('support',10,'approval.requested','apr-0a7514a180aa91e1','2026-12-31T09:57:53.407571+00:00');
INSERT INTO "sweeps" VALUES('support','a0b2a7cb1298','plain','[{"agent": "sample:agent", "scripted": false, "replayed": false, "tasks": 1, "planned": 6, "n": 6, "passed": 6, "errored": 0, "rate": 1.0, "ci_low": 0.6096657120978346, "ci_high": 1.0}]','[]','edd575a437999f93cf0d3a0f',55928,'2026-12-31T09:57:28.047017+00:00','root','2026-12-31T09:57:51.328673+00:00');
INSERT INTO "sweeps" VALUES('support','8469fa445cf3','regressed','[{"agent": "sample:agent", "scripted": false, "replayed": false, "tasks": 1, "planned": 6, "n": 6, "passed": 0, "errored": 0, "rate": 0.0, "ci_low": 0.0, "ci_high": 0.39033428790216534}]','[]','444f03f2e103571ef1625cd5',61117,'2026-12-31T09:57:31.581662+00:00','root','2026-12-31T09:57:51.713370+00:00');
INSERT INTO "sweeps" VALUES('support','16e3f7248802','undecided','[{"agent": "sample:agent", "scripted": false, "replayed": false, "tasks": 1, "planned": 2, "n": 2, "passed": 2, "errored": 0, "rate": 1.0, "ci_low": 0.34238022750665303, "ci_high": 1.0}]','[]','6a46ee41e72e4c346140e776',25743,'2026-12-31T09:57:34.609879+00:00','root','2026-12-31T09:57:51.997087+00:00');
INSERT INTO "sweeps" VALUES('support','5103883f1120','green','[{"agent": "sample:agent", "scripted": false, "replayed": false, "tasks": 1, "planned": 1, "n": 1, "passed": 1, "errored": 0, "rate": 1.0, "ci_low": 0.20654931437723745, "ci_high": 1.0}]','[]','09150a989eeb8d270f0d442a',14023,'2026-12-31T09:57:37.042230+00:00','root','2026-12-31T09:57:52.302884+00:00');
INSERT INTO "users" VALUES('support','root','admin','e423bfd1bd042702910975a904f91f942eb28588d091d874c9b865d9b66a74a8','2027-03-31T09:57:42.917911+00:00','2026-12-31T09:57:42.943383+00:00');
