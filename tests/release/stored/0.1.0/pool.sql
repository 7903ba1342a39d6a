BEGIN TRANSACTION;
CREATE TABLE activity (
	subject TEXT NOT NULL, 
	start_ms BIGINT NOT NULL, 
	end_ms BIGINT NOT NULL, 
	measured_ms BIGINT NOT NULL, 
	busy_ms BIGINT NOT NULL, 
	metered_ms BIGINT NOT NULL, 
	energy_mj BIGINT NOT NULL, 
	span_ms BIGINT DEFAULT '0' NOT NULL, 
	utilization_known_ms BIGINT DEFAULT '0' NOT NULL, 
	utilized_ms BIGINT DEFAULT '0' NOT NULL, 
	sm_known_ms BIGINT DEFAULT '0' NOT NULL, 
	sm_active_ms BIGINT DEFAULT '0' NOT NULL, 
	peak_memory_bytes BIGINT, 
	is_daily BOOLEAN DEFAULT 0 NOT NULL, 
	PRIMARY KEY (subject, start_ms)
);
CREATE TABLE alembic_version (
    version_num VARCHAR(32) NOT NULL, CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('10');
CREATE TABLE closed_months (
	start_ms BIGINT NOT NULL, 
	end_ms BIGINT NOT NULL, 
	month TEXT NOT NULL, 
	terms JSON NOT NULL, 
	PRIMARY KEY (start_ms)
);
CREATE TABLE events (
	id INTEGER NOT NULL, 
	at_ms BIGINT NOT NULL, 
	kind TEXT NOT NULL, 
	actor TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	message TEXT NOT NULL, 
	workload_id TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "events" VALUES(1,1798722291417,'node','gpupool','virtual-0','ready, with 4 virtual GPUs',NULL);
INSERT INTO "events" VALUES(2,1798722291417,'node','gpupool','virtual-1','ready, with 4 virtual GPUs',NULL);
INSERT INTO "events" VALUES(3,1798722291417,'node','gpupool','virtual-2','ready, with 4 virtual GPUs',NULL);
INSERT INTO "events" VALUES(4,1798722291426,'policy','root','stored','changed name, timezone, commitments, teams',NULL);
INSERT INTO "events" VALUES(5,1798722291499,'token','root','t-1623b0e44932','created for root as admin',NULL);
INSERT INTO "events" VALUES(6,1798722291513,'pool','root','stored','the control plane started',NULL);
INSERT INTO "events" VALUES(7,1798722291725,'repair','root','virtual-2','drained: a fan is loud',NULL);
INSERT INTO "events" VALUES(8,1798722291728,'node','gpupool','virtual-2','draining, with 4 virtual GPUs: drained by root: a fan is loud',NULL);
INSERT INTO "events" VALUES(9,1798722291728,'node','gpupool','virtual-2','down, with 4 virtual GPUs: drained by root: a fan is loud',NULL);
INSERT INTO "events" VALUES(10,1798722291766,'policy','root','stored','changed guarantees',NULL);
INSERT INTO "events" VALUES(11,1798722291773,'guarantee','gpupool','prod','holds 1 GPU on virtual-0',NULL);
INSERT INTO "events" VALUES(12,1798722291822,'secret','root','stored','secret HOOK of the control plane created',NULL);
INSERT INTO "events" VALUES(13,1798722291843,'token','root','t-584e6c2da04f','created for ada as member',NULL);
INSERT INTO "events" VALUES(14,1798722291849,'token','root','t-7944c37d4937','created for ben as viewer',NULL);
INSERT INTO "events" VALUES(15,1798722291854,'token','root','t-7944c37d4937','revoked for ben',NULL);
INSERT INTO "events" VALUES(16,1798722291859,'secret','root','chat','secret MODEL_TOKEN created',NULL);
INSERT INTO "events" VALUES(17,1798722291864,'submitted','root','chat','endpoint of project chat: 1 GPU a replica at serving priority','e-0e79d06098a1');
INSERT INTO "events" VALUES(18,1798722291919,'started','gpupool','chat','replica 1 on 1 GPU of virtual-0, in guarantee prod','e-0e79d06098a1');
INSERT INTO "events" VALUES(19,1798722292031,'ready','gpupool','chat','replica 1 is ready','e-0e79d06098a1');
INSERT INTO "events" VALUES(20,1798722292055,'key','root','chat','key k-0e6fe166c671 created','e-0e79d06098a1');
INSERT INTO "events" VALUES(21,1798722292063,'key','root','chat','key k-f803f880ec41 created',NULL);
INSERT INTO "events" VALUES(22,1798722292068,'key','root','chat','key k-f803f880ec41 revoked',NULL);
INSERT INTO "events" VALUES(23,1798722292667,'submitted','root','done','job of project llm: 2 GPUs at normal priority','j-e3a5bd124368');
INSERT INTO "events" VALUES(24,1798722292683,'submitted','root','failed','job of project llm: 1 GPU at normal priority','j-3a82417ea8db');
INSERT INTO "events" VALUES(25,1798722292694,'started','gpupool','done','run 1 on 2 GPUs of virtual-0','j-e3a5bd124368');
INSERT INTO "events" VALUES(26,1798722292712,'submitted','root','sweep','job of project llm: 2 tasks of 1 GPU at normal priority','j-f0d309690f19');
INSERT INTO "events" VALUES(27,1798722292726,'started','gpupool','failed','run 1 on 1 GPU of virtual-0','j-3a82417ea8db');
INSERT INTO "events" VALUES(28,1798722292742,'requeued','gpupool','failed','exited with status 3','j-3a82417ea8db');
INSERT INTO "events" VALUES(29,1798722292754,'started','gpupool','sweep+0','run 1 on 1 GPU of virtual-1','j-f0d309690f19t00000');
INSERT INTO "events" VALUES(30,1798722292765,'succeeded','gpupool','sweep+0','finished','j-f0d309690f19t00000');
INSERT INTO "events" VALUES(31,1798722292778,'started','gpupool','sweep+1','run 1 on 1 GPU of virtual-1','j-f0d309690f19t00001');
INSERT INTO "events" VALUES(32,1798722292784,'succeeded','gpupool','sweep+1','finished','j-f0d309690f19t00001');
INSERT INTO "events" VALUES(33,1798722292803,'started','gpupool','failed','run 2 on 1 GPU of virtual-0','j-3a82417ea8db');
INSERT INTO "events" VALUES(34,1798722292809,'failed','gpupool','failed','exited with status 3','j-3a82417ea8db');
INSERT INTO "events" VALUES(35,1798722292813,'succeeded','gpupool','sweep','finished','j-f0d309690f19');
INSERT INTO "events" VALUES(36,1798722293704,'succeeded','gpupool','done','finished','j-e3a5bd124368');
INSERT INTO "events" VALUES(37,1798722293765,'submitted','root','victim','job of project llm: 4 GPUs at low priority','j-ee7c202f24aa');
INSERT INTO "events" VALUES(38,1798722293798,'started','gpupool','victim','run 1 on 4 GPUs of virtual-1','j-ee7c202f24aa');
INSERT INTO "events" VALUES(39,1798722293831,'submitted','root','urgent','job of project llm: 4 GPUs at high priority','j-af7a0f7409a0');
INSERT INTO "events" VALUES(40,1798722293832,'evicted','root','victim','evicted by urgent (high priority), with 1s to save','j-ee7c202f24aa');
INSERT INTO "events" VALUES(41,1798722293847,'requeued','gpupool','victim','evicted by urgent (high priority)','j-ee7c202f24aa');
INSERT INTO "events" VALUES(42,1798722293872,'started','gpupool','urgent','run 1 on 4 GPUs of virtual-1','j-af7a0f7409a0');
INSERT INTO "events" VALUES(43,1798722294880,'succeeded','gpupool','urgent','finished','j-af7a0f7409a0');
INSERT INTO "events" VALUES(44,1798722294910,'started','gpupool','victim','run 2 on 4 GPUs of virtual-1','j-ee7c202f24aa');
INSERT INTO "events" VALUES(45,1798722294931,'submitted','root','later','job of project llm: 1 GPU at normal priority','j-0e8aa77e0f0b');
INSERT INTO "events" VALUES(46,1798722296160,'pool','root','stored','the control plane stops',NULL);
CREATE TABLE key_totals (
	key_id TEXT NOT NULL, 
	last_ms BIGINT NOT NULL, 
	requests BIGINT NOT NULL, 
	errors BIGINT NOT NULL, 
	estimated BIGINT NOT NULL, 
	input_tokens BIGINT NOT NULL, 
	output_tokens BIGINT NOT NULL, 
	PRIMARY KEY (key_id)
);
INSERT INTO "key_totals" VALUES('k-0e6fe166c671',1798722292159,3,0,0,90,36);
CREATE TABLE keys (
	id TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	project TEXT NOT NULL, 
	user TEXT NOT NULL, 
	created_ms BIGINT NOT NULL, 
	endpoint TEXT, 
	name TEXT, 
	revoked_ms BIGINT, 
	requests_per_minute BIGINT, 
	tokens_per_minute BIGINT, 
	priority TEXT DEFAULT 'normal' NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "keys" VALUES('k-0e6fe166c671','766b85549c9f4f8ca493b5ef387c9af12f91d9cd3ac4b6f1da3b203abef0118c','chat','root',1798722292055,'chat','web',NULL,600,NULL,'normal');
INSERT INTO "keys" VALUES('k-f803f880ec41','7c14ff19b5d08d5d07714033278c319c59c6cc06fd1f29ae2aef47132fab9dbc','chat','root',1798722292063,NULL,NULL,1798722292068,NULL,NULL,'low');
CREATE TABLE marks (
	name TEXT NOT NULL, 
	at_ms BIGINT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "marks" VALUES('observed',1798722296377);
INSERT INTO "marks" VALUES('joined',1798722291417);
INSERT INTO "marks" VALUES('changed',1798722296377);
CREATE TABLE node_clocks (
	node TEXT NOT NULL, 
	offset_ms BIGINT NOT NULL, 
	until_ms BIGINT NOT NULL, 
	PRIMARY KEY (node)
);
CREATE TABLE node_records (
	name TEXT NOT NULL, 
	record JSON NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "node_records" VALUES('virtual-0','{"name": "virtual-0", "boot_id": "3c62a7ae-2220-4ddf-8a8f-dcf78fe8fb26", "booted_ms": 1798722291437, "sequence": -1, "hardware": [], "is_new_hardware": false, "was_reachable": false, "excused_until_ms": 0, "waived": [], "is_spare": false, "kept_for": [], "kept_until_ms": 0, "maintenance": null, "news": null, "repair": null, "watched_ms": 1798722291439, "tested_ms": null, "stages": [], "speeds": {}}');
INSERT INTO "node_records" VALUES('virtual-1','{"name": "virtual-1", "boot_id": "08068e9c-6ef0-4cf9-a549-14c64867d509", "booted_ms": 1798722291437, "sequence": -1, "hardware": [], "is_new_hardware": false, "was_reachable": false, "excused_until_ms": 0, "waived": [], "is_spare": false, "kept_for": [], "kept_until_ms": 0, "maintenance": null, "news": null, "repair": null, "watched_ms": 1798722291458, "tested_ms": null, "stages": [], "speeds": {}}');
INSERT INTO "node_records" VALUES('virtual-2','{"name": "virtual-2", "boot_id": "9db09ee8-19b7-4a0a-9dff-e7bfadab41fc", "booted_ms": 1798722291437, "sequence": -1, "hardware": [], "is_new_hardware": false, "was_reachable": false, "excused_until_ms": 0, "waived": [], "is_spare": false, "kept_for": [], "kept_until_ms": 0, "maintenance": "drained by root: a fan is loud", "news": null, "repair": {"id": "4f146c9091c6", "cause": "maintenance", "began_ms": 1798722291725, "step": "maintenance", "step_ms": 1798722291728, "remedy": "none", "urgency": "when-idle", "fault": null, "untreated": null, "note": "", "told": "", "boot_id": "9db09ee8-19b7-4a0a-9dff-e7bfadab41fc", "is_asked": false, "tries": 0, "retry_ms": null, "remedies": 0, "was_replaced": false, "treated_with": null, "awaits_test": false, "is_held": false, "is_approved": true, "may_replace": false, "doubted_partners": [], "crashed_since_ms": null, "trial": {"depth": "standard", "failures": 0, "is_alone_sound": false, "partner": null, "failed_with": [], "pair_fault": null}, "exam": null}, "watched_ms": 1798722291460, "tested_ms": null, "stages": [], "speeds": {}}');
CREATE TABLE nodes (
	name TEXT NOT NULL, 
	gpu_type TEXT NOT NULL, 
	state TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	switch TEXT NOT NULL, 
	gpu_ids JSON NOT NULL, 
	millicpus BIGINT NOT NULL, 
	memory_mib BIGINT NOT NULL, 
	"virtual" BOOLEAN NOT NULL, 
	is_managed BOOLEAN NOT NULL, 
	is_spare BOOLEAN NOT NULL, 
	stage TEXT, 
	cause TEXT, 
	PRIMARY KEY (name)
);
INSERT INTO "nodes" VALUES('virtual-0','virtual','ready','','','["virtual-0/0", "virtual-0/1", "virtual-0/2", "virtual-0/3"]',32000,262144,1,1,0,NULL,NULL);
INSERT INTO "nodes" VALUES('virtual-1','virtual','ready','','','["virtual-1/0", "virtual-1/1", "virtual-1/2", "virtual-1/3"]',32000,262144,1,1,0,NULL,NULL);
INSERT INTO "nodes" VALUES('virtual-2','virtual','down','drained by root: a fan is loud','','["virtual-2/0", "virtual-2/1", "virtual-2/2", "virtual-2/3"]',32000,262144,1,1,0,'wait','maintenance');
CREATE TABLE observations (
	id INTEGER NOT NULL, 
	at_ms BIGINT NOT NULL, 
	subject TEXT NOT NULL, 
	fact TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "observations" VALUES(1,1798722291417,'node/virtual-0','{"gpu_ids":["virtual-0/0","virtual-0/1","virtual-0/2","virtual-0/3"],"gpu_type":"virtual","condition":"up","virtual":true,"stage":null,"cause":null}');
INSERT INTO "observations" VALUES(2,1798722291417,'node/virtual-1','{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","condition":"up","virtual":true,"stage":null,"cause":null}');
INSERT INTO "observations" VALUES(3,1798722291417,'node/virtual-2','{"gpu_ids":["virtual-2/0","virtual-2/1","virtual-2/2","virtual-2/3"],"gpu_type":"virtual","condition":"up","virtual":true,"stage":null,"cause":null}');
INSERT INTO "observations" VALUES(4,1798722291728,'node/virtual-2','{"gpu_ids":["virtual-2/0","virtual-2/1","virtual-2/2","virtual-2/3"],"gpu_type":"virtual","condition":"down","virtual":true,"stage":"drain","cause":"maintenance"}');
INSERT INTO "observations" VALUES(5,1798722291728,'node/virtual-2','{"gpu_ids":["virtual-2/0","virtual-2/1","virtual-2/2","virtual-2/3"],"gpu_type":"virtual","condition":"down","virtual":true,"stage":"wait","cause":"maintenance"}');
INSERT INTO "observations" VALUES(6,1798722291773,'block/block:prod:0','{"gpu_ids":["virtual-0/0"],"guarantee":"prod","project":"chat","team":"product"}');
INSERT INTO "observations" VALUES(7,1798722291919,'run/e-0e79d06098a1-1','{"gpu_ids":["virtual-0/0"],"gpu_type":"virtual","workload":"chat","project":"chat","team":"product","user":"root","guarantee":"prod","is_in_block":true,"priority":"serving","submitted_ms":1798722291864}');
INSERT INTO "observations" VALUES(8,1798722292694,'run/j-e3a5bd124368-1','{"gpu_ids":["virtual-0/1","virtual-0/2"],"gpu_type":"virtual","workload":"done","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798722292667}');
INSERT INTO "observations" VALUES(9,1798722292726,'run/j-3a82417ea8db-1','{"gpu_ids":["virtual-0/3"],"gpu_type":"virtual","workload":"failed","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798722292683}');
INSERT INTO "observations" VALUES(10,1798722292742,'run/j-3a82417ea8db-1',NULL);
INSERT INTO "observations" VALUES(11,1798722292754,'run/j-f0d309690f19t00000-1','{"gpu_ids":["virtual-1/0"],"gpu_type":"virtual","workload":"sweep+0","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798722292712}');
INSERT INTO "observations" VALUES(12,1798722292765,'run/j-f0d309690f19t00000-1',NULL);
INSERT INTO "observations" VALUES(13,1798722292778,'run/j-f0d309690f19t00001-1','{"gpu_ids":["virtual-1/1"],"gpu_type":"virtual","workload":"sweep+1","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798722292712}');
INSERT INTO "observations" VALUES(14,1798722292784,'run/j-f0d309690f19t00001-1',NULL);
INSERT INTO "observations" VALUES(15,1798722292803,'run/j-3a82417ea8db-2','{"gpu_ids":["virtual-0/3"],"gpu_type":"virtual","workload":"failed","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798722292683}');
INSERT INTO "observations" VALUES(16,1798722292809,'run/j-3a82417ea8db-2',NULL);
INSERT INTO "observations" VALUES(17,1798722293704,'run/j-e3a5bd124368-1',NULL);
INSERT INTO "observations" VALUES(18,1798722293798,'run/j-ee7c202f24aa-1','{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","workload":"victim","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"low","submitted_ms":1798722293765}');
INSERT INTO "observations" VALUES(19,1798722293832,'eviction/j-ee7c202f24aa-1','{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"workload":"victim"}');
INSERT INTO "observations" VALUES(20,1798722293847,'run/j-ee7c202f24aa-1',NULL);
INSERT INTO "observations" VALUES(21,1798722293848,'eviction/j-ee7c202f24aa-1',NULL);
INSERT INTO "observations" VALUES(22,1798722293798,'loss/j-ee7c202f24aa-1','{"gpus":4,"gpu_type":"virtual","workload":"victim","project":"llm","team":"research","user":"root","cause":"eviction"}');
INSERT INTO "observations" VALUES(23,1798722293847,'loss/j-ee7c202f24aa-1',NULL);
INSERT INTO "observations" VALUES(24,1798722293872,'run/j-af7a0f7409a0-1','{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","workload":"urgent","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"high","submitted_ms":1798722293831}');
INSERT INTO "observations" VALUES(25,1798722294880,'run/j-af7a0f7409a0-1',NULL);
INSERT INTO "observations" VALUES(26,1798722294910,'run/j-ee7c202f24aa-2','{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","workload":"victim","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"low","submitted_ms":1798722293765}');
CREATE TABLE pages (
	start_ms BIGINT NOT NULL, 
	end_ms BIGINT NOT NULL, 
	basis TEXT NOT NULL, 
	sheet BLOB, 
	PRIMARY KEY (start_ms)
);
CREATE TABLE policies (
	id INTEGER NOT NULL, 
	applied_ms BIGINT NOT NULL, 
	spec JSON NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "policies" VALUES(1,1798722291426,'{"kind": "pool", "version": 1, "name": "stored", "engine": "local", "timezone": "Europe/Berlin", "commitments": {"year": {"gpus": 8, "gpu_type": null, "start": "2020-01-01", "end": "2990-01-01", "price_per_gpu_hour": "210", "currency": "USD", "provider": null, "region": null, "notice_by": null, "exchangeable": null, "resizable": null, "at_end": null}}, "costs": {}, "teams": {"product": {"projects": ["chat"], "members": [], "groups": [], "quota": 2, "limit": null, "max_priority": "serving", "cost_center": null, "accounts": []}, "research": {"projects": ["llm"], "members": ["ada"], "groups": [], "quota": 4, "limit": null, "max_priority": "high", "cost_center": null, "accounts": []}}, "users": {}, "access": {"url": null, "hosts": [], "session": "12h", "oidc": null}, "guarantees": {}, "eviction": {"mode": "enforce", "min_runtime": "5m", "hold_after": "10m", "max_grace": {"default": "10m", "low": null, "normal": null, "high": null, "serving": null}}, "idle": {"warn_after": null, "stop_after": null}, "containers": {"runtime": null, "program": null, "allowed_mounts": []}, "health": {"mode": "enforce", "spares": 0, "max_drained_percent": 10, "max_fatal_percent": 50, "max_replacements_per_hour": 2, "hold_at": null, "boot_grace": "5m", "reboot_timeout": "20m", "lost_after": "15s", "tests": {"run_as": null, "python": null, "every": "7d", "timeout": "3h", "new_nodes": true, "new_depth": "deep"}, "rules": {}, "expect": {}}, "provider": {"onprem": null}, "slurm": {"qos": {}, "soperator": null}, "kubernetes": {"namespace": "gpupool-work", "kubeconfig": null, "context": null, "node_selector": {}, "tolerations": [], "image": null, "pull_secrets": [], "checkpoint_claim": null, "priority_class": "gpupool", "run_as": 1000, "start_timeout": "30m", "project_label": "gpupool/project", "user_label": "gpupool/user"}, "alerts": {}}');
INSERT INTO "policies" VALUES(2,1798722291766,'{"kind": "pool", "version": 1, "name": "stored", "engine": "local", "timezone": "Europe/Berlin", "commitments": {"year": {"gpus": 8, "gpu_type": null, "start": "2020-01-01", "end": "2990-01-01", "price_per_gpu_hour": "210", "currency": "USD", "provider": null, "region": null, "notice_by": null, "exchangeable": null, "resizable": null, "at_end": null}}, "costs": {}, "teams": {"product": {"projects": ["chat"], "members": [], "groups": [], "quota": 2, "limit": null, "max_priority": "serving", "cost_center": null, "accounts": []}, "research": {"projects": ["llm"], "members": ["ada"], "groups": [], "quota": 4, "limit": null, "max_priority": "high", "cost_center": null, "accounts": []}}, "users": {}, "access": {"url": null, "hosts": [], "session": "12h", "oidc": null}, "guarantees": {"prod": {"project": "chat", "gpus": 1, "gpu_type": null, "block": 1, "run_as": null}}, "eviction": {"mode": "enforce", "min_runtime": "5m", "hold_after": "10m", "max_grace": {"default": "10m", "low": null, "normal": null, "high": null, "serving": null}}, "idle": {"warn_after": null, "stop_after": null}, "containers": {"runtime": null, "program": null, "allowed_mounts": []}, "health": {"mode": "enforce", "spares": 0, "max_drained_percent": 10, "max_fatal_percent": 50, "max_replacements_per_hour": 2, "hold_at": null, "boot_grace": "5m", "reboot_timeout": "20m", "lost_after": "15s", "tests": {"run_as": null, "python": null, "every": "7d", "timeout": "3h", "new_nodes": true, "new_depth": "deep"}, "rules": {}, "expect": {}}, "provider": {"onprem": null}, "slurm": {"qos": {}, "soperator": null}, "kubernetes": {"namespace": "gpupool-work", "kubeconfig": null, "context": null, "node_selector": {}, "tolerations": [], "image": null, "pull_secrets": [], "checkpoint_claim": null, "priority_class": "gpupool", "run_as": 1000, "start_timeout": "30m", "project_label": "gpupool/project", "user_label": "gpupool/user"}, "alerts": {}}');
CREATE TABLE reservations (
	demand_id TEXT NOT NULL, 
	gpu_type TEXT NOT NULL, 
	placements JSON NOT NULL, 
	since_ms BIGINT NOT NULL, 
	expires_ms BIGINT, 
	holder_id TEXT, 
	PRIMARY KEY (demand_id)
);
INSERT INTO "reservations" VALUES('block:prod:0','virtual','[{"node": "virtual-0", "gpus": [0], "millicpus": 8000, "memory_mib": 65536}]',1798722291773,NULL,NULL);
CREATE TABLE runs (
	id TEXT NOT NULL, 
	workload_id TEXT NOT NULL, 
	demand_id TEXT NOT NULL, 
	team TEXT NOT NULL, 
	priority TEXT NOT NULL, 
	gpu_type TEXT NOT NULL, 
	secret TEXT NOT NULL, 
	detail TEXT NOT NULL, 
	placements JSON NOT NULL, 
	address JSON NOT NULL, 
	attempt BIGINT NOT NULL, 
	revision BIGINT NOT NULL, 
	decided_ms BIGINT NOT NULL, 
	guarantee TEXT, 
	holder_id TEXT, 
	stop_cause TEXT, 
	outcome TEXT, 
	started_ms BIGINT, 
	startup_ms BIGINT, 
	stop_ms BIGINT, 
	deadline_ms BIGINT, 
	ended_ms BIGINT, 
	exit_code BIGINT, 
	guaranteed BOOLEAN NOT NULL, 
	is_vacated BOOLEAN NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "runs" VALUES('e-0e79d06098a1-1','e-0e79d06098a1','e-0e79d06098a1:1','product','serving','virtual','4856e355c44a6deff47182fc2bd7f204f44c769aad4869ec9f37d1bf66572b8c','','[{"node": "virtual-0", "gpus": [0], "millicpus": 8000, "memory_mib": 65536}]','{"host": "127.0.0.1", "port": 62498, "lifeline_port": 28000, "ready_path": null}',1,4189343263123767178,1798722291873,'prod',NULL,NULL,NULL,1798722291919,113,NULL,NULL,NULL,NULL,0,0);
INSERT INTO "runs" VALUES('j-e3a5bd124368-1','j-e3a5bd124368','j-e3a5bd124368','research','normal','virtual','','','[{"node": "virtual-0", "gpus": [1, 2], "millicpus": 16000, "memory_mib": 131072}]','null',1,1,1798722292669,NULL,NULL,NULL,'succeeded',1798722292694,NULL,NULL,NULL,1798722293704,0,0,0);
INSERT INTO "runs" VALUES('j-3a82417ea8db-1','j-3a82417ea8db','j-3a82417ea8db','research','normal','virtual','','','[{"node": "virtual-0", "gpus": [3], "millicpus": 8000, "memory_mib": 65536}]','null',1,1,1798722292689,NULL,NULL,NULL,'failed',1798722292726,NULL,NULL,NULL,1798722292742,3,0,0);
INSERT INTO "runs" VALUES('j-f0d309690f19t00000-1','j-f0d309690f19t00000','j-f0d309690f19t00000','research','normal','virtual','','','[{"node": "virtual-1", "gpus": [0], "millicpus": 8000, "memory_mib": 65536}]','null',1,1,1798722292721,NULL,NULL,NULL,'succeeded',1798722292754,NULL,NULL,NULL,1798722292765,0,0,0);
INSERT INTO "runs" VALUES('j-f0d309690f19t00001-1','j-f0d309690f19t00001','j-f0d309690f19t00001','research','normal','virtual','','','[{"node": "virtual-1", "gpus": [1], "millicpus": 8000, "memory_mib": 65536}]','null',1,1,1798722292721,NULL,NULL,NULL,'succeeded',1798722292778,NULL,NULL,NULL,1798722292784,0,0,0);
INSERT INTO "runs" VALUES('j-3a82417ea8db-2','j-3a82417ea8db','j-3a82417ea8db','research','normal','virtual','','','[{"node": "virtual-0", "gpus": [3], "millicpus": 8000, "memory_mib": 65536}]','null',2,1,1798722292773,NULL,NULL,NULL,'failed',1798722292803,NULL,NULL,NULL,1798722292809,3,0,0);
INSERT INTO "runs" VALUES('j-ee7c202f24aa-1','j-ee7c202f24aa','j-ee7c202f24aa','research','low','virtual','','evicted by urgent (high priority)','[{"node": "virtual-1", "gpus": [0, 1, 2, 3], "millicpus": 32000, "memory_mib": 262144}]','null',1,1,1798722293766,NULL,NULL,'evicted','evicted',1798722293798,NULL,1798722293832,1798722294832,1798722293847,143,0,0);
INSERT INTO "runs" VALUES('j-af7a0f7409a0-1','j-af7a0f7409a0','j-af7a0f7409a0','research','high','virtual','','','[{"node": "virtual-1", "gpus": [0, 1, 2, 3], "millicpus": 32000, "memory_mib": 262144}]','null',1,1,1798722293848,NULL,NULL,NULL,'succeeded',1798722293872,NULL,NULL,NULL,1798722294880,0,0,0);
INSERT INTO "runs" VALUES('j-ee7c202f24aa-2','j-ee7c202f24aa','j-ee7c202f24aa','research','low','virtual','','','[{"node": "virtual-1", "gpus": [0, 1, 2, 3], "millicpus": 32000, "memory_mib": 262144}]','null',2,1,1798722294886,NULL,NULL,NULL,NULL,1798722294910,NULL,NULL,NULL,NULL,NULL,0,0);
CREATE TABLE samples (
	id INTEGER NOT NULL, 
	node TEXT NOT NULL, 
	start_ms BIGINT NOT NULL, 
	end_ms BIGINT NOT NULL, 
	gpus BLOB NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE secrets (
	id TEXT NOT NULL, 
	project TEXT NOT NULL, 
	name TEXT NOT NULL, 
	sealed TEXT NOT NULL, 
	user TEXT NOT NULL, 
	set_ms BIGINT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "secrets" VALUES('/HOOK','','HOOK','txhGlQGm+qGV0AdybbPeBVF4+E9X2oE+6DLDMSM5ZxO/N1xrpQ65AtKaAzdV6uI=','root',1798722291822);
INSERT INTO "secrets" VALUES('chat/MODEL_TOKEN','chat','MODEL_TOKEN','hWfu8IJPQDJbr4CoQgy9fb+lW194p3ylu7eSZxCPJW2axsqEwIT08mNM7Xcy3TSKxQ==','root',1798722291859);
CREATE TABLE spans (
	subject TEXT NOT NULL, 
	start_ms BIGINT NOT NULL, 
	end_ms BIGINT, 
	fact TEXT NOT NULL, 
	PRIMARY KEY (subject, start_ms)
);
INSERT INTO "spans" VALUES('node/virtual-0',1798722291417,NULL,'{"gpu_ids":["virtual-0/0","virtual-0/1","virtual-0/2","virtual-0/3"],"gpu_type":"virtual","condition":"up","virtual":true,"stage":null,"cause":null}');
INSERT INTO "spans" VALUES('node/virtual-1',1798722291417,NULL,'{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","condition":"up","virtual":true,"stage":null,"cause":null}');
INSERT INTO "spans" VALUES('node/virtual-2',1798722291417,1798722291728,'{"gpu_ids":["virtual-2/0","virtual-2/1","virtual-2/2","virtual-2/3"],"gpu_type":"virtual","condition":"up","virtual":true,"stage":null,"cause":null}');
INSERT INTO "spans" VALUES('node/virtual-2',1798722291728,NULL,'{"gpu_ids":["virtual-2/0","virtual-2/1","virtual-2/2","virtual-2/3"],"gpu_type":"virtual","condition":"down","virtual":true,"stage":"wait","cause":"maintenance"}');
INSERT INTO "spans" VALUES('block/block:prod:0',1798722291773,NULL,'{"gpu_ids":["virtual-0/0"],"guarantee":"prod","project":"chat","team":"product"}');
INSERT INTO "spans" VALUES('run/e-0e79d06098a1-1',1798722291919,NULL,'{"gpu_ids":["virtual-0/0"],"gpu_type":"virtual","workload":"chat","project":"chat","team":"product","user":"root","guarantee":"prod","is_in_block":true,"priority":"serving","submitted_ms":1798722291864}');
INSERT INTO "spans" VALUES('run/j-3a82417ea8db-1',1798722292726,1798722292742,'{"gpu_ids":["virtual-0/3"],"gpu_type":"virtual","workload":"failed","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798722292683}');
INSERT INTO "spans" VALUES('run/j-f0d309690f19t00000-1',1798722292754,1798722292765,'{"gpu_ids":["virtual-1/0"],"gpu_type":"virtual","workload":"sweep+0","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798722292712}');
INSERT INTO "spans" VALUES('run/j-f0d309690f19t00001-1',1798722292778,1798722292784,'{"gpu_ids":["virtual-1/1"],"gpu_type":"virtual","workload":"sweep+1","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798722292712}');
INSERT INTO "spans" VALUES('run/j-3a82417ea8db-2',1798722292803,1798722292809,'{"gpu_ids":["virtual-0/3"],"gpu_type":"virtual","workload":"failed","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798722292683}');
INSERT INTO "spans" VALUES('run/j-e3a5bd124368-1',1798722292694,1798722293704,'{"gpu_ids":["virtual-0/1","virtual-0/2"],"gpu_type":"virtual","workload":"done","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798722292667}');
INSERT INTO "spans" VALUES('run/j-ee7c202f24aa-1',1798722293798,1798722293847,'{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","workload":"victim","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"low","submitted_ms":1798722293765}');
INSERT INTO "spans" VALUES('eviction/j-ee7c202f24aa-1',1798722293832,1798722293848,'{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"workload":"victim"}');
INSERT INTO "spans" VALUES('loss/j-ee7c202f24aa-1',1798722293798,1798722293847,'{"gpus":4,"gpu_type":"virtual","workload":"victim","project":"llm","team":"research","user":"root","cause":"eviction"}');
INSERT INTO "spans" VALUES('run/j-af7a0f7409a0-1',1798722293872,1798722294880,'{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","workload":"urgent","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"high","submitted_ms":1798722293831}');
INSERT INTO "spans" VALUES('run/j-ee7c202f24aa-2',1798722294910,NULL,'{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","workload":"victim","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"low","submitted_ms":1798722293765}');
CREATE TABLE stewardships (
	id INTEGER NOT NULL, 
	mode TEXT NOT NULL, 
	partitions JSON NOT NULL, 
	since_ms BIGINT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE tally_days (
	start_ms BIGINT NOT NULL, 
	key_id TEXT NOT NULL, 
	project TEXT NOT NULL, 
	endpoint TEXT NOT NULL, 
	requests BIGINT NOT NULL, 
	errors BIGINT NOT NULL, 
	estimated BIGINT NOT NULL, 
	input_tokens BIGINT NOT NULL, 
	output_tokens BIGINT NOT NULL, 
	quarters BLOB NOT NULL, 
	PRIMARY KEY (start_ms, key_id, project, endpoint)
);
CREATE TABLE tally_minutes (
	start_ms BIGINT NOT NULL, 
	key_id TEXT NOT NULL, 
	project TEXT NOT NULL, 
	endpoint TEXT NOT NULL, 
	at_ms BIGINT NOT NULL, 
	requests BIGINT NOT NULL, 
	errors BIGINT NOT NULL, 
	estimated BIGINT NOT NULL, 
	input_tokens BIGINT NOT NULL, 
	output_tokens BIGINT NOT NULL, 
	PRIMARY KEY (start_ms, key_id, project, endpoint)
)
 WITHOUT ROWID

;
INSERT INTO "tally_minutes" VALUES(1798722240000,'k-0e6fe166c671','chat','chat',1798722292149,3,0,0,90,36);
CREATE TABLE tally_spools (
	spool TEXT NOT NULL, 
	serial BIGINT NOT NULL, 
	PRIMARY KEY (spool)
);
INSERT INTO "tally_spools" VALUES('ccc2a9c54c4d1170d48f44023f97b560',1);
CREATE TABLE tickets (
	id TEXT NOT NULL, 
	demand_id TEXT NOT NULL, 
	secret TEXT NOT NULL, 
	name TEXT NOT NULL, 
	project TEXT NOT NULL, 
	team TEXT NOT NULL, 
	user TEXT NOT NULL, 
	unix_user TEXT NOT NULL, 
	priority TEXT NOT NULL, 
	revision BIGINT NOT NULL, 
	created_ms BIGINT NOT NULL, 
	is_block BOOLEAN NOT NULL, 
	guarantee TEXT, 
	engine_id TEXT, 
	closed_ms BIGINT, 
	PRIMARY KEY (id)
);
CREATE TABLE tokens (
	id TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	user TEXT NOT NULL, 
	role TEXT NOT NULL, 
	created_ms BIGINT NOT NULL, 
	expires_ms BIGINT, 
	revoked_ms BIGINT, 
	kind TEXT DEFAULT 'token' NOT NULL, 
	parent_digest TEXT, 
	issuer TEXT, 
	groups JSON DEFAULT '[]' NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "tokens" VALUES('t-1623b0e44932','96109394f34fe063eacd101497987e0ea7123d760ebce101ddfad3ea586c0958','root','admin',1798722291499,NULL,NULL,'token',NULL,NULL,'[]');
INSERT INTO "tokens" VALUES('t-584e6c2da04f','2647a8bde16bcf3e9b6c1ffe0307597477be826225c158ecc7d2eddd13a8a458','ada','member',1798722291843,1801314291843,NULL,'token',NULL,NULL,'[]');
INSERT INTO "tokens" VALUES('t-7944c37d4937','97b8d1d0ca6227248e589fdc3c2ca05ecdb201e52e416991ca8093a66c8de886','ben','viewer',1798722291849,NULL,1798722291854,'token',NULL,NULL,'[]');
CREATE TABLE treatments (
	id TEXT NOT NULL, 
	repair_id TEXT NOT NULL, 
	node TEXT NOT NULL, 
	rule TEXT NOT NULL, 
	remedy TEXT NOT NULL, 
	hardware JSON NOT NULL, 
	at_ms BIGINT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE workloads (
	id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	project TEXT NOT NULL, 
	team TEXT NOT NULL, 
	user TEXT NOT NULL, 
	unix_user TEXT NOT NULL, 
	priority TEXT NOT NULL, 
	last_problem TEXT NOT NULL, 
	spec JSON NOT NULL, 
	inherited_env JSON NOT NULL, 
	slots JSON NOT NULL, 
	serving_slots JSON NOT NULL, 
	rollout JSON, 
	awaited JSON DEFAULT '[]' NOT NULL, 
	awaited_ends JSON DEFAULT '[]' NOT NULL, 
	spare_slots JSON DEFAULT '[]' NOT NULL, 
	prerequisites JSON DEFAULT '[]' NOT NULL, 
	tasks_made BIGINT DEFAULT '0' NOT NULL, 
	array_id TEXT, 
	shares_files_of TEXT, 
	submitted_ms BIGINT NOT NULL, 
	attempts BIGINT NOT NULL, 
	failures BIGINT NOT NULL, 
	evictions BIGINT NOT NULL, 
	setbacks BIGINT NOT NULL, 
	not_before_ms BIGINT NOT NULL, 
	revision BIGINT NOT NULL, 
	next_slot BIGINT NOT NULL, 
	has_given_way BOOLEAN NOT NULL, 
	could_not_start BOOLEAN NOT NULL, 
	gpu_type TEXT, 
	stopped_by TEXT, 
	final_state TEXT, 
	reason_code TEXT, 
	reason TEXT, 
	moving_slot BIGINT, 
	wanted_replicas BIGINT, 
	ended_ms BIGINT, 
	exit_code BIGINT, 
	PRIMARY KEY (id)
);
INSERT INTO "workloads" VALUES('e-0e79d06098a1','chat','chat','product','root','root','serving','','{"version": 1, "project": null, "priority": null, "guarantee": "prod", "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": ["python3", "-c", "\nimport os\nfrom http.server import BaseHTTPRequestHandler, HTTPServer\n\nclass Handler(BaseHTTPRequestHandler):\n    def do_GET(self):\n        self.rfile.read(int(self.headers.get(\"Content-Length\", 0)))\n        body = b''{\"choices\":[],\"usage\":{\"prompt_tokens\":30,\"completion_tokens\":12}}''\n        self.send_response(200)\n        self.send_header(\"Content-Length\", str(len(body)))\n        self.end_headers()\n        self.wfile.write(body)\n\n    do_POST = do_GET\n\nHTTPServer((\"127.0.0.1\", int(os.environ[\"PORT\"])), Handler).serve_forever()\n"], "setup": null, "workdir": null, "upload": null, "env": {}, "secrets": ["MODEL_TOKEN"], "grace": "30s", "restart_time": "1m", "kind": "endpoint", "name": "chat", "models": [], "ready": "/", "ready_timeout": "20m", "drain_timeout": "2m", "replicas": {"min": 1, "max": 1}, "schedules": {}, "target_concurrency": 32, "max_concurrency": null, "scale_down_after": "5m", "max_queue": 1000, "queue_timeout": "5m", "settle_time": "3s"}','{}','[1]','[]','{"good": {"spec": {"version": 1, "project": null, "priority": null, "guarantee": "prod", "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": ["python3", "-c", "\nimport os\nfrom http.server import BaseHTTPRequestHandler, HTTPServer\n\nclass Handler(BaseHTTPRequestHandler):\n    def do_GET(self):\n        self.rfile.read(int(self.headers.get(\"Content-Length\", 0)))\n        body = b''{\"choices\":[],\"usage\":{\"prompt_tokens\":30,\"completion_tokens\":12}}''\n        self.send_response(200)\n        self.send_header(\"Content-Length\", str(len(body)))\n        self.end_headers()\n        self.wfile.write(body)\n\n    do_POST = do_GET\n\nHTTPServer((\"127.0.0.1\", int(os.environ[\"PORT\"])), Handler).serve_forever()\n"], "setup": null, "workdir": null, "upload": null, "env": {}, "secrets": ["MODEL_TOKEN"], "grace": "30s", "restart_time": "1m", "kind": "endpoint", "name": "chat", "models": [], "ready": "/", "ready_timeout": "20m", "drain_timeout": "2m", "replicas": {"min": 1, "max": 1}, "schedules": {}, "target_concurrency": 32, "max_concurrency": null, "scale_down_after": "5m", "max_queue": 1000, "queue_timeout": "5m", "settle_time": "3s"}, "inherited_env": {}, "revision": 4189343263123767178, "startup_ms": 113}, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]','[]',0,NULL,NULL,1798722291864,1,0,0,0,0,4189343263123767178,2,0,0,NULL,NULL,NULL,NULL,NULL,NULL,1,NULL,NULL);
INSERT INTO "workloads" VALUES('j-e3a5bd124368','done','llm','research','root','root','normal','','{"version": 1, "project": "llm", "priority": null, "guarantee": null, "gpus": "2", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "sleep 1", "setup": null, "workdir": null, "upload": null, "env": {"NOTE": "gr\u00f6\u00dfe"}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "done", "nodes": 1, "on_eviction": "requeue", "time_limit": "1h", "progress_timeout": null, "idle_timeout": null, "retries": 0, "ray": false, "array": null, "max_parallel": null, "after": [], "after_any": []}','{}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]','[]',0,NULL,NULL,1798722292667,1,0,0,0,0,1,1,0,0,NULL,NULL,'succeeded',NULL,NULL,NULL,NULL,1798722293704,0);
INSERT INTO "workloads" VALUES('j-3a82417ea8db','failed','llm','research','root','root','normal','exited with status 3','{"version": 1, "project": "llm", "priority": null, "guarantee": null, "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "exit 3", "setup": null, "workdir": null, "upload": null, "env": {}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "failed", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "idle_timeout": null, "retries": 1, "ray": false, "array": null, "max_parallel": null, "after": [], "after_any": []}','{}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]','[]',0,NULL,NULL,1798722292683,2,2,0,2,1798722293813,1,1,0,0,NULL,NULL,'failed','exit_status','exited with status 3',NULL,NULL,1798722292809,3);
INSERT INTO "workloads" VALUES('j-f0d309690f19','sweep','llm','research','root','root','normal','','{"version": 1, "project": "llm", "priority": null, "guarantee": null, "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "true", "setup": null, "workdir": null, "upload": null, "env": {}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "sweep", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "idle_timeout": null, "retries": 0, "ray": false, "array": "0-1", "max_parallel": null, "after": [], "after_any": []}','{}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]','[]',2,NULL,NULL,1798722292712,1,0,0,0,0,1,1,0,0,NULL,NULL,'succeeded',NULL,NULL,NULL,NULL,1798722292813,0);
INSERT INTO "workloads" VALUES('j-f0d309690f19t00000','sweep+0','llm','research','root','root','normal','','{"version": 1, "project": "llm", "priority": null, "guarantee": null, "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "true", "setup": null, "workdir": null, "upload": null, "env": {}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "sweep", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "idle_timeout": null, "retries": 0, "ray": false, "array": "0-1", "max_parallel": null, "after": [], "after_any": []}','{"GPUPOOL_ARRAY_ID": "j-f0d309690f19", "GPUPOOL_ARRAY_INDEX": "0", "GPUPOOL_ARRAY_SIZE": "2"}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]','[]',0,'j-f0d309690f19',NULL,1798722292712,1,0,0,0,0,1,1,0,0,NULL,NULL,'succeeded',NULL,NULL,NULL,NULL,1798722292765,0);
INSERT INTO "workloads" VALUES('j-f0d309690f19t00001','sweep+1','llm','research','root','root','normal','','{"version": 1, "project": "llm", "priority": null, "guarantee": null, "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "true", "setup": null, "workdir": null, "upload": null, "env": {}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "sweep", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "idle_timeout": null, "retries": 0, "ray": false, "array": "0-1", "max_parallel": null, "after": [], "after_any": []}','{"GPUPOOL_ARRAY_ID": "j-f0d309690f19", "GPUPOOL_ARRAY_INDEX": "1", "GPUPOOL_ARRAY_SIZE": "2"}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]','[]',0,'j-f0d309690f19',NULL,1798722292712,1,0,0,0,0,1,1,0,0,NULL,NULL,'succeeded',NULL,NULL,NULL,NULL,1798722292784,0);
INSERT INTO "workloads" VALUES('j-ee7c202f24aa','victim','llm','research','root','root','low','','{"version": 1, "project": "llm", "priority": "low", "guarantee": null, "gpus": "4", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "sleep 3600", "setup": null, "workdir": null, "upload": null, "env": {}, "secrets": [], "grace": "1s", "restart_time": "1m", "kind": "job", "name": "victim", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "idle_timeout": null, "retries": 0, "ray": false, "array": null, "max_parallel": null, "after": [], "after_any": []}','{}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]','[]',0,NULL,NULL,1798722293765,2,0,1,0,0,1,1,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workloads" VALUES('j-af7a0f7409a0','urgent','llm','research','root','root','high','','{"version": 1, "project": "llm", "priority": "high", "guarantee": null, "gpus": "4", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "sleep 1", "setup": null, "workdir": null, "upload": null, "env": {}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "urgent", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "idle_timeout": null, "retries": 0, "ray": false, "array": null, "max_parallel": null, "after": [], "after_any": []}','{}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]','[]',0,NULL,NULL,1798722293831,1,0,0,0,0,1,1,0,0,NULL,NULL,'succeeded',NULL,NULL,NULL,NULL,1798722294880,0);
INSERT INTO "workloads" VALUES('j-0e8aa77e0f0b','later','llm','research','root','root','normal','','{"version": 1, "project": "llm", "priority": null, "guarantee": null, "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "true", "setup": null, "workdir": null, "upload": null, "env": {}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "later", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "idle_timeout": null, "retries": 0, "ray": false, "array": null, "max_parallel": null, "after": ["victim"], "after_any": []}','{}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','["j-ee7c202f24aa"]','[]','[]','["j-ee7c202f24aa"]',0,NULL,NULL,1798722294931,0,0,0,0,0,1,1,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE INDEX workloads_by_end ON workloads (ended_ms, id, project, user, final_state, name);
CREATE INDEX workloads_by_name ON workloads (name, submitted_ms);
CREATE INDEX runs_by_end ON runs (ended_ms);
CREATE INDEX runs_by_workload ON runs (workload_id, attempt);
CREATE INDEX tickets_by_engine_id ON tickets (engine_id);
CREATE INDEX tickets_by_close ON tickets (closed_ms);
CREATE INDEX observations_by_subject ON observations (subject);
CREATE INDEX spans_by_end ON spans (end_ms, start_ms);
CREATE INDEX spans_by_start ON spans (start_ms);
CREATE INDEX pages_by_end ON pages (end_ms);
CREATE INDEX activity_by_end ON activity (end_ms, start_ms);
CREATE INDEX activity_by_grain ON activity (is_daily, start_ms);
CREATE INDEX events_by_kind ON events (kind);
CREATE INDEX events_by_subject ON events (subject);
CREATE INDEX events_by_workload ON events (workload_id);
COMMIT;
