CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE workspaces (
	id TEXT NOT NULL,
	policy JSON NOT NULL,
	quota_limits JSON NOT NULL,
	runs_used BIGINT NOT NULL,
	day TEXT NOT NULL,
	runs_that_day BIGINT NOT NULL,
	last_event BIGINT NOT NULL,
	audit_length BIGINT NOT NULL,
	audit_head TEXT NOT NULL,
	CONSTRAINT pk_workspaces PRIMARY KEY (id)
);
INSERT INTO "workspaces" VALUES('support','{"allowed_providers": ["*"], "allowed_models": ["*"], "allowed_tools": ["*"], "allowed_task_packs": ["*"], "network_modes": ["offline"], "max_runs_per_day": 1000, "publication_requires_approval": false}','{"runs": null, "storage_bytes": 10737418240}',2,'2026-12-25',2,12,13,'fca9954ddc81faff39819373b7347b3d155aade314ffb4a1040527fcb6d904f3');
CREATE TABLE approvals (
	workspace_id TEXT NOT NULL,
	id TEXT NOT NULL,
	action TEXT NOT NULL,
	payload JSON NOT NULL,
	baseline TEXT,
	status TEXT NOT NULL,
	reviews JSON NOT NULL,
	created_by TEXT NOT NULL,
	decided_by TEXT,
	decided_at TEXT,
	created_at TEXT NOT NULL,
	CONSTRAINT pk_approvals PRIMARY KEY (workspace_id, id),
	CONSTRAINT fk_approvals_workspaces FOREIGN KEY(workspace_id) REFERENCES workspaces (id)
);
INSERT INTO "approvals" VALUES('support','apr-cc19f47e5f91c511','only-here','{}',NULL,'approved','[{"reviewer": "root", "recommend": true, "comment": "Fine.", "at": "2026-12-25T19:01:37.407126+00:00"}]','root','root','2026-12-25T19:01:37.428400+00:00','2026-12-25T19:01:37.340629+00:00');
CREATE TABLE audit_entries (
	workspace_id TEXT NOT NULL,
	seq BIGINT NOT NULL,
	at TEXT NOT NULL,
	actor TEXT NOT NULL,
	action TEXT NOT NULL,
	subject TEXT NOT NULL,
	detail TEXT NOT NULL,
	previous_hash TEXT NOT NULL,
	hash TEXT NOT NULL,
	CONSTRAINT pk_audit_entries PRIMARY KEY (workspace_id, seq),
	CONSTRAINT fk_audit_entries_workspaces FOREIGN KEY(workspace_id) REFERENCES workspaces (id)
);
INSERT INTO "audit_entries" VALUES('support',1,'2026-12-25T19:01:36.908901+00:00','(operator)','token.issued','root','as admin, until 2027-03-25T19:01:36.905582+00:00','','770373a45bb41a1530bc6033a86f7ae659462dddf9bebed1b026628d23e83a23');
INSERT INTO "audit_entries" VALUES('support',2,'2026-12-25T19:01:37.043340+00:00','root','policy.changed','support','{"policy": {"publication_requires_approval": false}}','770373a45bb41a1530bc6033a86f7ae659462dddf9bebed1b026628d23e83a23','a96059e96082d2daf6c4d7c995792f1fc866c01014f425f9b8ac19a1d8cf6f23');
INSERT INTO "audit_entries" VALUES('support',3,'2026-12-25T19:01:37.081198+00:00','root','user.added','only-here','viewer','a96059e96082d2daf6c4d7c995792f1fc866c01014f425f9b8ac19a1d8cf6f23','fbce3028f931875b038300480d555d473ef5b14e446e2fca9fa2666c3df85e12');
INSERT INTO "audit_entries" VALUES('support',4,'2026-12-25T19:01:37.093258+00:00','root','token.issued','only-here','as viewer, until 2027-03-25T19:01:37.092676+00:00','fbce3028f931875b038300480d555d473ef5b14e446e2fca9fa2666c3df85e12','f5f945eef65a70a0fb2eb242ad1eee380253249e2de02774c0d2b64d63a33c7a');
INSERT INTO "audit_entries" VALUES('support',5,'2026-12-25T19:01:37.127726+00:00','root','webhook.added','chat','*','f5f945eef65a70a0fb2eb242ad1eee380253249e2de02774c0d2b64d63a33c7a','166299a01fbe1166fcc86d79ee9c1bd10085d779a021ea939749500efc285442');
INSERT INTO "audit_entries" VALUES('support',6,'2026-12-25T19:01:37.202196+00:00','root','experiment.queued','exp-d46406e2e768fcdd','reference on demo, 2 trials','166299a01fbe1166fcc86d79ee9c1bd10085d779a021ea939749500efc285442','40e394917210d85080b5ea41bb7efe4f5d8906a82dd3dd0b3ca8e1954ecd7c8b');
INSERT INTO "audit_entries" VALUES('support',7,'2026-12-25T19:01:37.276366+00:00','root','sweep.uploaded','48aa357787cd','14789 bytes','40e394917210d85080b5ea41bb7efe4f5d8906a82dd3dd0b3ca8e1954ecd7c8b','47dd929c0d9af54cd0af712e0c58161440693be198bc6b21f9f48b72af73285e');
INSERT INTO "audit_entries" VALUES('support',8,'2026-12-25T19:01:37.314078+00:00','root','baseline.published','only-here','sha256 c506cfe33b503b8c3eff7e95679682af1e4fd8aa865ee944b442b160accc9b38','47dd929c0d9af54cd0af712e0c58161440693be198bc6b21f9f48b72af73285e','63ecc09f0946db31ab4b833a0183dd053b3dc7daef3851f2afcb1ad4386a2d68');
INSERT INTO "audit_entries" VALUES('support',9,'2026-12-25T19:01:37.341093+00:00','root','approval.requested','apr-cc19f47e5f91c511','only-here','63ecc09f0946db31ab4b833a0183dd053b3dc7daef3851f2afcb1ad4386a2d68','81428ead854681d465e3f2695e36215d3b35cd2e2e1a32dedb2d225a5c3111a9');
INSERT INTO "audit_entries" VALUES('support',10,'2026-12-25T19:01:37.381120+00:00','root','experiment.cancelled','exp-d46406e2e768fcdd','','81428ead854681d465e3f2695e36215d3b35cd2e2e1a32dedb2d225a5c3111a9','0d68030afc7c47cc94efae77a08b05d6daf5e85cbe6b1511a2b0584f6bd3fd48');
INSERT INTO "audit_entries" VALUES('support',11,'2026-12-25T19:01:37.407303+00:00','root','approval.reviewed','apr-cc19f47e5f91c511','for','0d68030afc7c47cc94efae77a08b05d6daf5e85cbe6b1511a2b0584f6bd3fd48','ecd6ea33c6490e00f9e02ecb3884ca7ebdaa13c1e8cd08820c5218e65697d984');
INSERT INTO "audit_entries" VALUES('support',12,'2026-12-25T19:01:37.428425+00:00','root','approval.approved','apr-cc19f47e5f91c511','only-here','ecd6ea33c6490e00f9e02ecb3884ca7ebdaa13c1e8cd08820c5218e65697d984','22c07172030ff3aa5a465e03828ec5f10ac98a39cd0a4fb442cc56e02912b63c');
INSERT INTO "audit_entries" VALUES('support',13,'2026-12-25T19:01:37.460667+00:00','root','workspace.exported','support','','22c07172030ff3aa5a465e03828ec5f10ac98a39cd0a4fb442cc56e02912b63c','fca9954ddc81faff39819373b7347b3d155aade314ffb4a1040527fcb6d904f3');
CREATE TABLE baselines (
	workspace_id TEXT NOT NULL,
	id TEXT NOT NULL,
	agent TEXT NOT NULL,
	tasks BIGINT NOT NULL,
	runs BIGINT NOT NULL,
	content TEXT NOT NULL,
	created_by TEXT NOT NULL,
	created_at TEXT NOT NULL,
	CONSTRAINT pk_baselines PRIMARY KEY (workspace_id, id),
	CONSTRAINT fk_baselines_workspaces FOREIGN KEY(workspace_id) REFERENCES workspaces (id)
);
INSERT INTO "baselines" VALUES('support','only-here','openai_compat',3,15,'{
  "baseline_version": 1,
  "sweep_id": "5f0c2a91d7e4",
  "created_at": "2026-01-01T00:00:00+00:00",
  "compatibility_key": "protocol=1;trace=1;result=1",
  "agent": "openai_compat",
  "scripted": false,
  "config": {
    "model": "qwen3"
  },
  "conditions": {
    "image": "null",
    "max_cost": "null",
    "max_tokens": "null",
    "sandbox": "auto"
  },
  "tasks": {
    "demo/t000": {"fingerprint":"print of demo/t000","version":null,"planned":5,"samples":{"success":[5,3,3,0,1],"score":[5,3.53419263336,3.20333258165,0.0929531329474,1],"steps":[5,45,415,7,11],"tool_calls":[5,10,20,2,2],"failed_tool_calls":[5,3,5,0,2],"invalid_tool_calls":[5,0,0,0,0],"repeated_calls":[5,0,0,0,0],"workspace_violations":[5,0,0,0,0],"wall_ms":[5,57329.556878,848947652.265,4326.33290314,23006.7511334],"total_tokens":[5,35632,265206016,4902,8774],"cost_usd":[5,0.106896,0.002386854144,0.014706,0.026322]}},
    "demo/t001": {"fingerprint":"print of demo/t001","version":null,"planned":5,"samples":{"success":[5,4,4,0,1],"score":[5,4.08517459843,4.00725471222,0.0851745984278,1],"steps":[5,32,218,4,8],"tool_calls":[5,10,20,2,2],"failed_tool_calls":[5,3,9,0,3],"invalid_tool_calls":[5,0,0,0,0],"repeated_calls":[5,0,0,0,0],"workspace_violations":[5,0,0,0,0],"wall_ms":[5,40611.6920646,347467276.831,6417.83171561,11102.2425948],"total_tokens":[5,21066,98644744,2215,5963],"cost_usd":[5,0.063198,0.000887802696,0.006645,0.017889]}},
    "demo/t002": {"fingerprint":"print of demo/t002","version":null,"planned":5,"samples":{"success":[5,4,4,0,1],"score":[5,4.37025170592,4.13708632573,0.370251705917,1],"steps":[5,39,311,7,10],"tool_calls":[5,10,20,2,2],"failed_tool_calls":[5,1,1,0,1],"invalid_tool_calls":[5,0,0,0,0],"repeated_calls":[5,0,0,0,0],"workspace_violations":[5,0,0,0,0],"wall_ms":[5,43081.9073869,416399959.622,5636.86908428,13770.4595777],"total_tokens":[5,28063,161852071,4509,7036],"cost_usd":[5,0.084189,0.001456668639,0.013527,0.021108]}}
  }
}
','root','2026-12-25T19:01:37.313995+00:00');
CREATE TABLE events (
	workspace_id TEXT NOT NULL,
	seq BIGINT NOT NULL,
	type TEXT NOT NULL,
	subject TEXT NOT NULL,
	at TEXT NOT NULL,
	CONSTRAINT pk_events PRIMARY KEY (workspace_id, seq),
	CONSTRAINT fk_events_workspaces FOREIGN KEY(workspace_id) REFERENCES workspaces (id)
);
INSERT INTO "events" VALUES('support',1,'token.issued','root','2026-12-25T19:01:36.925067+00:00');
INSERT INTO "events" VALUES('support',2,'policy.changed','support','2026-12-25T19:01:37.045480+00:00');
INSERT INTO "events" VALUES('support',3,'user.added','only-here','2026-12-25T19:01:37.082558+00:00');
INSERT INTO "events" VALUES('support',4,'token.issued','only-here','2026-12-25T19:01:37.099368+00:00');
INSERT INTO "events" VALUES('support',5,'webhook.added','chat','2026-12-25T19:01:37.128709+00:00');
INSERT INTO "events" VALUES('support',6,'experiment.queued','exp-d46406e2e768fcdd','2026-12-25T19:01:37.207562+00:00');
INSERT INTO "events" VALUES('support',7,'sweep.uploaded','48aa357787cd','2026-12-25T19:01:37.277135+00:00');
INSERT INTO "events" VALUES('support',8,'baseline.published','only-here','2026-12-25T19:01:37.315095+00:00');
INSERT INTO "events" VALUES('support',9,'approval.requested','apr-cc19f47e5f91c511','2026-12-25T19:01:37.341905+00:00');
INSERT INTO "events" VALUES('support',10,'experiment.cancelled','exp-d46406e2e768fcdd','2026-12-25T19:01:37.385789+00:00');
INSERT INTO "events" VALUES('support',11,'approval.reviewed','apr-cc19f47e5f91c511','2026-12-25T19:01:37.409355+00:00');
INSERT INTO "events" VALUES('support',12,'approval.approved','apr-cc19f47e5f91c511','2026-12-25T19:01:37.429865+00:00');
CREATE TABLE experiments (
	workspace_id TEXT NOT NULL,
	id TEXT NOT NULL,
	status TEXT NOT NULL,
	ordered JSON NOT NULL,
	progress JSON NOT NULL,
	folder TEXT,
	sweep_id TEXT,
	error TEXT,
	created_by TEXT NOT NULL,
	finished_at TEXT,
	created_at TEXT NOT NULL,
	CONSTRAINT pk_experiments PRIMARY KEY (workspace_id, id),
	CONSTRAINT fk_experiments_workspaces FOREIGN KEY(workspace_id) REFERENCES workspaces (id)
);
INSERT INTO "experiments" VALUES('support','exp-d46406e2e768fcdd','cancelled','{"agent": "reference", "provider": "scripted", "model": null, "task_pack": "demo", "network_mode": "offline", "tasks": ["demo/t000", "demo/t001"], "runs": 1, "seed": 1527767920, "budget": null}','{"planned": 2, "finished": 0}',NULL,NULL,NULL,'root','2026-12-25T19:01:37.381065+00:00','2026-12-25T19:01:37.197798+00:00');
CREATE TABLE sign_ins (
	workspace_id TEXT NOT NULL,
	id TEXT NOT NULL,
	token_hash TEXT NOT NULL,
	expires_at TEXT NOT NULL,
	created_at TEXT NOT NULL,
	CONSTRAINT pk_sign_ins PRIMARY KEY (workspace_id, id),
	CONSTRAINT fk_sign_ins_workspaces FOREIGN KEY(workspace_id) REFERENCES workspaces (id)
);
INSERT INTO "sign_ins" VALUES('support','9b4a3c9750565badb70fe7740ccaa3738c6a974f3716b9f25611d5b09e31704a','d623bcad174d812071f388a47fb7edec9dc86d7379688ef9167df648185e3e62','2026-12-26T07:01:37.358712+00:00','2026-12-25T19:01:37.359805+00:00');
CREATE TABLE sweeps (
	workspace_id TEXT NOT NULL,
	id TEXT NOT NULL,
	label TEXT NOT NULL,
	rates JSON NOT NULL,
	problems JSON NOT NULL,
	folder TEXT,
	bytes BIGINT NOT NULL,
	ran_at TEXT NOT NULL,
	created_by TEXT NOT NULL,
	created_at TEXT NOT NULL,
	CONSTRAINT pk_sweeps PRIMARY KEY (workspace_id, id),
	CONSTRAINT fk_sweeps_workspaces FOREIGN KEY(workspace_id) REFERENCES workspaces (id)
);
INSERT INTO "sweeps" VALUES('support','48aa357787cd','uploaded','[{"agent": "sample:agent", "scripted": false, "replayed": false, "tasks": 1, "planned": 1, "n": 1, "passed": 1, "errored": 0, "rate": 1.0, "ci_low": 0.20654931437723745, "ci_high": 1.0}]','[]','27be9f356da02da88020e5f3',14789,'2026-12-25T12:26:55.190167+00:00','root','2026-12-25T19:01:37.275761+00:00');
CREATE TABLE users (
	workspace_id TEXT NOT NULL,
	id TEXT NOT NULL,
	role TEXT NOT NULL,
	token_hash TEXT,
	token_expires_at TEXT,
	created_at TEXT NOT NULL,
	CONSTRAINT pk_users PRIMARY KEY (workspace_id, id),
	CONSTRAINT fk_users_workspaces FOREIGN KEY(workspace_id) REFERENCES workspaces (id),
	CONSTRAINT uq_users_token_hash UNIQUE (token_hash)
);
INSERT INTO "users" VALUES('support','root','admin','d623bcad174d812071f388a47fb7edec9dc86d7379688ef9167df648185e3e62','2027-03-25T19:01:36.905582+00:00','2026-12-25T19:01:36.908143+00:00');
INSERT INTO "users" VALUES('support','only-here','viewer','ec28d39e66b1ff0bf1d3e445d749a0d74c2ecd232eecc975da232529f60cb6e7','2027-03-25T19:01:37.092676+00:00','2026-12-25T19:01:37.093049+00:00');
CREATE TABLE webhooks (
	workspace_id TEXT NOT NULL,
	id TEXT NOT NULL,
	events JSON NOT NULL,
	created_at TEXT NOT NULL,
	CONSTRAINT pk_webhooks PRIMARY KEY (workspace_id, id),
	CONSTRAINT fk_webhooks_workspaces FOREIGN KEY(workspace_id) REFERENCES workspaces (id)
);
INSERT INTO "webhooks" VALUES('support','chat','["*"]','2026-12-25T19:01:37.145113+00:00');
CREATE TABLE deliveries (
	workspace_id TEXT NOT NULL,
	id TEXT NOT NULL,
	webhook_id TEXT NOT NULL,
	body TEXT NOT NULL,
	status TEXT NOT NULL,
	attempts BIGINT NOT NULL,
	due_at TEXT NOT NULL,
	last_answer TEXT,
	created_at TEXT NOT NULL,
	CONSTRAINT pk_deliveries PRIMARY KEY (workspace_id, id),
	CONSTRAINT fk_deliveries_webhooks FOREIGN KEY(workspace_id, webhook_id) REFERENCES webhooks (workspace_id, id) ON DELETE CASCADE,
	CONSTRAINT fk_deliveries_workspaces FOREIGN KEY(workspace_id) REFERENCES workspaces (id)
);
INSERT INTO "deliveries" VALUES('support','dlv-5a3a6b58a84f96bb','chat','{"type": "experiment.queued", "id": "exp-d46406e2e768fcdd", "at": "2026-12-25T19:01:37.207562+00:00", "webhook_version": 1, "workspace_id": "support", "seq": 6}','pending',0,'2026-12-25T19:01:37.223655+00:00',NULL,'2026-12-25T19:01:37.223670+00:00');
INSERT INTO "deliveries" VALUES('support','dlv-bcfe4700e9ae7a8f','chat','{"type": "sweep.uploaded", "id": "48aa357787cd", "at": "2026-12-25T19:01:37.277135+00:00", "webhook_version": 1, "workspace_id": "support", "seq": 7}','pending',0,'2026-12-25T19:01:37.281882+00:00',NULL,'2026-12-25T19:01:37.281889+00:00');
INSERT INTO "deliveries" VALUES('support','dlv-6619ccac4eec30d3','chat','{"type": "baseline.published", "id": "only-here", "at": "2026-12-25T19:01:37.315095+00:00", "webhook_version": 1, "workspace_id": "support", "seq": 8}','pending',0,'2026-12-25T19:01:37.318656+00:00',NULL,'2026-12-25T19:01:37.318662+00:00');
INSERT INTO "deliveries" VALUES('support','dlv-c1e954a94ac91283','chat','{"type": "approval.requested", "id": "apr-cc19f47e5f91c511", "at": "2026-12-25T19:01:37.341905+00:00", "webhook_version": 1, "workspace_id": "support", "seq": 9}','pending',0,'2026-12-25T19:01:37.346309+00:00',NULL,'2026-12-25T19:01:37.346323+00:00');
INSERT INTO "deliveries" VALUES('support','dlv-f5c8c43539d58124','chat','{"type": "experiment.cancelled", "id": "exp-d46406e2e768fcdd", "at": "2026-12-25T19:01:37.385789+00:00", "webhook_version": 1, "workspace_id": "support", "seq": 10}','pending',0,'2026-12-25T19:01:37.389747+00:00',NULL,'2026-12-25T19:01:37.389755+00:00');
INSERT INTO "deliveries" VALUES('support','dlv-c88b888c233c858a','chat','{"type": "approval.reviewed", "id": "apr-cc19f47e5f91c511", "at": "2026-12-25T19:01:37.409355+00:00", "webhook_version": 1, "workspace_id": "support", "seq": 11}','pending',0,'2026-12-25T19:01:37.411062+00:00',NULL,'2026-12-25T19:01:37.411068+00:00');
INSERT INTO "deliveries" VALUES('support','dlv-23ae4d987b249fe7','chat','{"type": "approval.approved", "id": "apr-cc19f47e5f91c511", "at": "2026-12-25T19:01:37.429865+00:00", "webhook_version": 1, "workspace_id": "support", "seq": 12}','pending',0,'2026-12-25T19:01:37.437393+00:00',NULL,'2026-12-25T19:01:37.437418+00:00');
CREATE INDEX ix_experiments_status ON experiments (status);
CREATE INDEX ix_deliveries_status ON deliveries (status);
