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
INSERT INTO "alembic_version" VALUES('9');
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
INSERT INTO "events" VALUES(1,1798704253657,'node','gpupool','virtual-0','ready, with 4 virtual GPUs',NULL);
INSERT INTO "events" VALUES(2,1798704253657,'node','gpupool','virtual-1','ready, with 4 virtual GPUs',NULL);
INSERT INTO "events" VALUES(3,1798704253657,'node','gpupool','virtual-2','ready, with 4 virtual GPUs',NULL);
INSERT INTO "events" VALUES(4,1798704253673,'policy','root','stored','changed name, timezone, commitments, teams',NULL);
INSERT INTO "events" VALUES(5,1798704253762,'token','root','t-b8883bb38e16','created for root as admin',NULL);
INSERT INTO "events" VALUES(6,1798704253789,'pool','root','stored','the control plane started',NULL);
INSERT INTO "events" VALUES(7,1798704254013,'repair','root','virtual-2','drained: a fan is loud',NULL);
INSERT INTO "events" VALUES(8,1798704254026,'node','gpupool','virtual-2','draining, with 4 virtual GPUs: drained by root: a fan is loud',NULL);
INSERT INTO "events" VALUES(9,1798704254026,'node','gpupool','virtual-2','down, with 4 virtual GPUs: drained by root: a fan is loud',NULL);
INSERT INTO "events" VALUES(10,1798704254113,'policy','root','stored','changed guarantees',NULL);
INSERT INTO "events" VALUES(11,1798704254133,'guarantee','gpupool','prod','holds 1 GPU on virtual-0',NULL);
INSERT INTO "events" VALUES(12,1798704254253,'secret','root','stored','secret HOOK of the control plane created',NULL);
INSERT INTO "events" VALUES(13,1798704254277,'token','root','t-7e52603c9b9a','created for ada as member',NULL);
INSERT INTO "events" VALUES(14,1798704254285,'token','root','t-18114ae8bf84','created for ben as viewer',NULL);
INSERT INTO "events" VALUES(15,1798704254296,'token','root','t-18114ae8bf84','revoked for ben',NULL);
INSERT INTO "events" VALUES(16,1798704254312,'secret','root','chat','secret MODEL_TOKEN created',NULL);
INSERT INTO "events" VALUES(17,1798704254323,'submitted','root','chat','endpoint of project chat: 1 GPU a replica at serving priority','e-a37570013554');
INSERT INTO "events" VALUES(18,1798704254421,'started','gpupool','chat','replica 1 on 1 GPU of virtual-0, in guarantee prod','e-a37570013554');
INSERT INTO "events" VALUES(19,1798704254575,'ready','gpupool','chat','replica 1 is ready','e-a37570013554');
INSERT INTO "events" VALUES(20,1798704254625,'key','root','chat','key k-681ff6853a62 created','e-a37570013554');
INSERT INTO "events" VALUES(21,1798704254643,'key','root','chat','key k-bf6e7c5d24dc created',NULL);
INSERT INTO "events" VALUES(22,1798704254660,'key','root','chat','key k-bf6e7c5d24dc revoked',NULL);
INSERT INTO "events" VALUES(23,1798704255364,'submitted','root','done','job of project llm: 2 GPUs at normal priority','j-b194b78b6980');
INSERT INTO "events" VALUES(24,1798704255392,'submitted','root','failed','job of project llm: 1 GPU at normal priority','j-50e1e050042c');
INSERT INTO "events" VALUES(25,1798704255419,'submitted','root','sweep','job of project llm: 2 tasks of 1 GPU at normal priority','j-b8071780de1e');
INSERT INTO "events" VALUES(26,1798704255439,'started','gpupool','failed','run 1 on 1 GPU of virtual-0','j-50e1e050042c');
INSERT INTO "events" VALUES(27,1798704255457,'requeued','gpupool','failed','exited with status 3','j-50e1e050042c');
INSERT INTO "events" VALUES(28,1798704255429,'started','gpupool','done','run 1 on 2 GPUs of virtual-0','j-b194b78b6980');
INSERT INTO "events" VALUES(29,1798704255491,'started','gpupool','sweep+0','run 1 on 1 GPU of virtual-1','j-b8071780de1et00000');
INSERT INTO "events" VALUES(30,1798704255509,'succeeded','gpupool','sweep+0','finished','j-b8071780de1et00000');
INSERT INTO "events" VALUES(31,1798704255498,'started','gpupool','sweep+1','run 1 on 1 GPU of virtual-1','j-b8071780de1et00001');
INSERT INTO "events" VALUES(32,1798704255509,'succeeded','gpupool','sweep+1','finished','j-b8071780de1et00001');
INSERT INTO "events" VALUES(33,1798704255514,'succeeded','gpupool','sweep','finished','j-b8071780de1e');
INSERT INTO "events" VALUES(34,1798704255530,'started','gpupool','failed','run 2 on 1 GPU of virtual-0','j-50e1e050042c');
INSERT INTO "events" VALUES(35,1798704255538,'failed','gpupool','failed','exited with status 3','j-50e1e050042c');
INSERT INTO "events" VALUES(36,1798704256448,'succeeded','gpupool','done','finished','j-b194b78b6980');
INSERT INTO "events" VALUES(37,1798704256579,'submitted','root','victim','job of project llm: 4 GPUs at low priority','j-4e9aada5ac37');
INSERT INTO "events" VALUES(38,1798704256637,'started','gpupool','victim','run 1 on 4 GPUs of virtual-1','j-4e9aada5ac37');
INSERT INTO "events" VALUES(39,1798704256665,'submitted','root','urgent','job of project llm: 4 GPUs at high priority','j-fd85efab301c');
INSERT INTO "events" VALUES(40,1798704256669,'evicted','root','victim','evicted by urgent (high priority), with 1s to save','j-4e9aada5ac37');
INSERT INTO "events" VALUES(41,1798704256693,'requeued','gpupool','victim','evicted by urgent (high priority)','j-4e9aada5ac37');
INSERT INTO "events" VALUES(42,1798704256737,'started','gpupool','urgent','run 1 on 4 GPUs of virtual-1','j-fd85efab301c');
INSERT INTO "events" VALUES(43,1798704257753,'succeeded','gpupool','urgent','finished','j-fd85efab301c');
INSERT INTO "events" VALUES(44,1798704257828,'started','gpupool','victim','run 2 on 4 GPUs of virtual-1','j-4e9aada5ac37');
INSERT INTO "events" VALUES(45,1798704257885,'submitted','root','later','job of project llm: 1 GPU at normal priority','j-b0aeaea22968');
INSERT INTO "events" VALUES(46,1798704259220,'pool','root','stored','the control plane stops',NULL);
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
INSERT INTO "key_totals" VALUES('k-681ff6853a62',1798704254764,3,0,0,90,36);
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
INSERT INTO "keys" VALUES('k-681ff6853a62','57b808add9cf2947fc639898c0eec075d5ae6b63c91fe46f8b7486be4e8d9810','chat','root',1798704254625,'chat','web',NULL,600,NULL,'normal');
INSERT INTO "keys" VALUES('k-bf6e7c5d24dc','3d269ac82d65b146dbdcfaada00123fe7699fa7b5050598f712241689bfe52db','chat','root',1798704254643,NULL,NULL,1798704254660,NULL,NULL,'low');
CREATE TABLE marks (
	name TEXT NOT NULL, 
	at_ms BIGINT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "marks" VALUES('observed',1798704259399);
INSERT INTO "marks" VALUES('joined',1798704253657);
INSERT INTO "marks" VALUES('changed',1798704259399);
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
INSERT INTO "node_records" VALUES('virtual-0','{"name": "virtual-0", "boot_id": "29fdc118-6a45-4d50-bd2d-d9aa0f4c0c1c", "booted_ms": 1798704253700, "sequence": -1, "hardware": [], "is_new_hardware": false, "was_reachable": false, "excused_until_ms": 0, "waived": [], "is_spare": false, "kept_for": [], "kept_until_ms": 0, "maintenance": null, "news": null, "repair": null, "watched_ms": 1798704253707, "tested_ms": null, "stages": [], "speeds": {}}');
INSERT INTO "node_records" VALUES('virtual-1','{"name": "virtual-1", "boot_id": "8d650c33-71ef-4f57-b98e-2849d1ece539", "booted_ms": 1798704253700, "sequence": -1, "hardware": [], "is_new_hardware": false, "was_reachable": false, "excused_until_ms": 0, "waived": [], "is_spare": false, "kept_for": [], "kept_until_ms": 0, "maintenance": null, "news": null, "repair": null, "watched_ms": 1798704253722, "tested_ms": null, "stages": [], "speeds": {}}');
INSERT INTO "node_records" VALUES('virtual-2','{"name": "virtual-2", "boot_id": "c2e81a72-02b8-4f03-85cf-3ebfb0d00f6c", "booted_ms": 1798704253715, "sequence": -1, "hardware": [], "is_new_hardware": false, "was_reachable": false, "excused_until_ms": 0, "waived": [], "is_spare": false, "kept_for": [], "kept_until_ms": 0, "maintenance": "drained by root: a fan is loud", "news": null, "repair": {"id": "0dd14c5cf2f3", "cause": "maintenance", "began_ms": 1798704254013, "step": "maintenance", "step_ms": 1798704254026, "remedy": "none", "urgency": "when-idle", "fault": null, "untreated": null, "note": "", "told": "", "boot_id": "c2e81a72-02b8-4f03-85cf-3ebfb0d00f6c", "is_asked": false, "tries": 0, "retry_ms": null, "remedies": 0, "was_replaced": false, "treated_with": null, "awaits_test": false, "is_held": false, "is_approved": true, "may_replace": false, "doubted_partners": [], "crashed_since_ms": null, "trial": {"depth": "standard", "failures": 0, "is_alone_sound": false, "partner": null, "failed_with": [], "pair_fault": null}, "exam": null}, "watched_ms": 1798704253735, "tested_ms": null, "stages": [], "speeds": {}}');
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
INSERT INTO "observations" VALUES(1,1798704253657,'node/virtual-0','{"gpu_ids":["virtual-0/0","virtual-0/1","virtual-0/2","virtual-0/3"],"gpu_type":"virtual","condition":"up","virtual":true,"stage":null,"cause":null}');
INSERT INTO "observations" VALUES(2,1798704253657,'node/virtual-1','{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","condition":"up","virtual":true,"stage":null,"cause":null}');
INSERT INTO "observations" VALUES(3,1798704253657,'node/virtual-2','{"gpu_ids":["virtual-2/0","virtual-2/1","virtual-2/2","virtual-2/3"],"gpu_type":"virtual","condition":"up","virtual":true,"stage":null,"cause":null}');
INSERT INTO "observations" VALUES(4,1798704254026,'node/virtual-2','{"gpu_ids":["virtual-2/0","virtual-2/1","virtual-2/2","virtual-2/3"],"gpu_type":"virtual","condition":"down","virtual":true,"stage":"drain","cause":"maintenance"}');
INSERT INTO "observations" VALUES(5,1798704254026,'node/virtual-2','{"gpu_ids":["virtual-2/0","virtual-2/1","virtual-2/2","virtual-2/3"],"gpu_type":"virtual","condition":"down","virtual":true,"stage":"wait","cause":"maintenance"}');
INSERT INTO "observations" VALUES(6,1798704254133,'block/block:prod:0','{"gpu_ids":["virtual-0/0"],"guarantee":"prod","project":"chat","team":"product"}');
INSERT INTO "observations" VALUES(7,1798704254421,'run/e-a37570013554-1','{"gpu_ids":["virtual-0/0"],"gpu_type":"virtual","workload":"chat","project":"chat","team":"product","user":"root","guarantee":"prod","is_in_block":true,"priority":"serving","submitted_ms":1798704254323}');
INSERT INTO "observations" VALUES(8,1798704255439,'run/j-50e1e050042c-1','{"gpu_ids":["virtual-0/3"],"gpu_type":"virtual","workload":"failed","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798704255392}');
INSERT INTO "observations" VALUES(9,1798704255457,'run/j-50e1e050042c-1',NULL);
INSERT INTO "observations" VALUES(10,1798704255429,'run/j-b194b78b6980-1','{"gpu_ids":["virtual-0/1","virtual-0/2"],"gpu_type":"virtual","workload":"done","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798704255364}');
INSERT INTO "observations" VALUES(11,1798704255491,'run/j-b8071780de1et00000-1','{"gpu_ids":["virtual-1/0"],"gpu_type":"virtual","workload":"sweep+0","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798704255419}');
INSERT INTO "observations" VALUES(12,1798704255509,'run/j-b8071780de1et00000-1',NULL);
INSERT INTO "observations" VALUES(13,1798704255498,'run/j-b8071780de1et00001-1','{"gpu_ids":["virtual-1/1"],"gpu_type":"virtual","workload":"sweep+1","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798704255419}');
INSERT INTO "observations" VALUES(14,1798704255509,'run/j-b8071780de1et00001-1',NULL);
INSERT INTO "observations" VALUES(15,1798704255530,'run/j-50e1e050042c-2','{"gpu_ids":["virtual-0/3"],"gpu_type":"virtual","workload":"failed","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798704255392}');
INSERT INTO "observations" VALUES(16,1798704255538,'run/j-50e1e050042c-2',NULL);
INSERT INTO "observations" VALUES(17,1798704256448,'run/j-b194b78b6980-1',NULL);
INSERT INTO "observations" VALUES(18,1798704256637,'run/j-4e9aada5ac37-1','{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","workload":"victim","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"low","submitted_ms":1798704256579}');
INSERT INTO "observations" VALUES(19,1798704256669,'eviction/j-4e9aada5ac37-1','{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"workload":"victim"}');
INSERT INTO "observations" VALUES(20,1798704256693,'run/j-4e9aada5ac37-1',NULL);
INSERT INTO "observations" VALUES(21,1798704256695,'eviction/j-4e9aada5ac37-1',NULL);
INSERT INTO "observations" VALUES(22,1798704256637,'loss/j-4e9aada5ac37-1','{"gpus":4,"gpu_type":"virtual","workload":"victim","project":"llm","team":"research","user":"root","cause":"eviction"}');
INSERT INTO "observations" VALUES(23,1798704256693,'loss/j-4e9aada5ac37-1',NULL);
INSERT INTO "observations" VALUES(24,1798704256737,'run/j-fd85efab301c-1','{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","workload":"urgent","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"high","submitted_ms":1798704256665}');
INSERT INTO "observations" VALUES(25,1798704257753,'run/j-fd85efab301c-1',NULL);
INSERT INTO "observations" VALUES(26,1798704257828,'run/j-4e9aada5ac37-2','{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","workload":"victim","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"low","submitted_ms":1798704256579}');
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
INSERT INTO "policies" VALUES(1,1798704253673,'{"kind": "pool", "version": 1, "name": "stored", "engine": "local", "timezone": "Europe/Berlin", "commitments": {"year": {"gpus": 8, "gpu_type": null, "start": "2020-01-01", "end": "2990-01-01", "price_per_gpu_hour": "210", "currency": "USD", "provider": null, "region": null, "notice_by": null, "exchangeable": null, "resizable": null, "at_end": null}}, "costs": {}, "teams": {"product": {"projects": ["chat"], "members": [], "groups": [], "quota": 2, "limit": null, "max_priority": "serving", "cost_center": null, "accounts": []}, "research": {"projects": ["llm"], "members": ["ada"], "groups": [], "quota": 4, "limit": null, "max_priority": "high", "cost_center": null, "accounts": []}}, "users": {}, "access": {"url": null, "hosts": [], "session": "12h", "oidc": null}, "guarantees": {}, "eviction": {"mode": "enforce", "min_runtime": "5m", "hold_after": "10m", "max_grace": {"default": "10m", "low": null, "normal": null, "high": null, "serving": null}}, "idle": {"warn_after": null, "stop_after": null}, "containers": {"runtime": null, "program": null, "allowed_mounts": []}, "health": {"mode": "enforce", "spares": 0, "max_drained_percent": 10, "max_fatal_percent": 50, "max_replacements_per_hour": 2, "hold_at": null, "boot_grace": "5m", "reboot_timeout": "20m", "lost_after": "15s", "tests": {"run_as": null, "python": null, "every": "7d", "timeout": "3h", "new_nodes": true, "new_depth": "deep"}, "rules": {}, "expect": {}}, "provider": {"onprem": null}, "slurm": {"qos": {}, "soperator": null}, "kubernetes": {"namespace": "gpupool-work", "kubeconfig": null, "context": null, "node_selector": {}, "tolerations": [], "image": null, "pull_secrets": [], "checkpoint_claim": null, "priority_class": "gpupool", "run_as": 1000, "start_timeout": "30m", "project_label": "gpupool/project", "user_label": "gpupool/user"}, "alerts": {}}');
INSERT INTO "policies" VALUES(2,1798704254113,'{"kind": "pool", "version": 1, "name": "stored", "engine": "local", "timezone": "Europe/Berlin", "commitments": {"year": {"gpus": 8, "gpu_type": null, "start": "2020-01-01", "end": "2990-01-01", "price_per_gpu_hour": "210", "currency": "USD", "provider": null, "region": null, "notice_by": null, "exchangeable": null, "resizable": null, "at_end": null}}, "costs": {}, "teams": {"product": {"projects": ["chat"], "members": [], "groups": [], "quota": 2, "limit": null, "max_priority": "serving", "cost_center": null, "accounts": []}, "research": {"projects": ["llm"], "members": ["ada"], "groups": [], "quota": 4, "limit": null, "max_priority": "high", "cost_center": null, "accounts": []}}, "users": {}, "access": {"url": null, "hosts": [], "session": "12h", "oidc": null}, "guarantees": {"prod": {"project": "chat", "gpus": 1, "gpu_type": null, "block": 1, "run_as": null}}, "eviction": {"mode": "enforce", "min_runtime": "5m", "hold_after": "10m", "max_grace": {"default": "10m", "low": null, "normal": null, "high": null, "serving": null}}, "idle": {"warn_after": null, "stop_after": null}, "containers": {"runtime": null, "program": null, "allowed_mounts": []}, "health": {"mode": "enforce", "spares": 0, "max_drained_percent": 10, "max_fatal_percent": 50, "max_replacements_per_hour": 2, "hold_at": null, "boot_grace": "5m", "reboot_timeout": "20m", "lost_after": "15s", "tests": {"run_as": null, "python": null, "every": "7d", "timeout": "3h", "new_nodes": true, "new_depth": "deep"}, "rules": {}, "expect": {}}, "provider": {"onprem": null}, "slurm": {"qos": {}, "soperator": null}, "kubernetes": {"namespace": "gpupool-work", "kubeconfig": null, "context": null, "node_selector": {}, "tolerations": [], "image": null, "pull_secrets": [], "checkpoint_claim": null, "priority_class": "gpupool", "run_as": 1000, "start_timeout": "30m", "project_label": "gpupool/project", "user_label": "gpupool/user"}, "alerts": {}}');
CREATE TABLE reservations (
	demand_id TEXT NOT NULL, 
	gpu_type TEXT NOT NULL, 
	placements JSON NOT NULL, 
	since_ms BIGINT NOT NULL, 
	expires_ms BIGINT, 
	holder_id TEXT, 
	PRIMARY KEY (demand_id)
);
INSERT INTO "reservations" VALUES('block:prod:0','virtual','[{"node": "virtual-0", "gpus": [0], "millicpus": 8000, "memory_mib": 65536}]',1798704254133,NULL,NULL);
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
INSERT INTO "runs" VALUES('e-a37570013554-1','e-a37570013554','e-a37570013554:1','product','serving','virtual','53a8715e4573f99cc75b02047e4fd3822872ea0e764a2b1422384f5cbbf27ab7','','[{"node": "virtual-0", "gpus": [0], "millicpus": 8000, "memory_mib": 65536}]','{"host": "127.0.0.1", "port": 23265, "lifeline_port": 29147, "ready_path": null}',1,4189343263123767178,1798704254345,'prod',NULL,NULL,NULL,1798704254421,158,NULL,NULL,NULL,NULL,0,0);
INSERT INTO "runs" VALUES('j-b194b78b6980-1','j-b194b78b6980','j-b194b78b6980','research','normal','virtual','','','[{"node": "virtual-0", "gpus": [1, 2], "millicpus": 16000, "memory_mib": 131072}]','null',1,1,1798704255373,NULL,NULL,NULL,'succeeded',1798704255429,NULL,NULL,NULL,1798704256448,0,0,0);
INSERT INTO "runs" VALUES('j-50e1e050042c-1','j-50e1e050042c','j-50e1e050042c','research','normal','virtual','','','[{"node": "virtual-0", "gpus": [3], "millicpus": 8000, "memory_mib": 65536}]','null',1,1,1798704255397,NULL,NULL,NULL,'failed',1798704255439,NULL,NULL,NULL,1798704255457,3,0,0);
INSERT INTO "runs" VALUES('j-b8071780de1et00000-1','j-b8071780de1et00000','j-b8071780de1et00000','research','normal','virtual','','','[{"node": "virtual-1", "gpus": [0], "millicpus": 8000, "memory_mib": 65536}]','null',1,1,1798704255429,NULL,NULL,NULL,'succeeded',1798704255491,NULL,NULL,NULL,1798704255509,0,0,0);
INSERT INTO "runs" VALUES('j-b8071780de1et00001-1','j-b8071780de1et00001','j-b8071780de1et00001','research','normal','virtual','','','[{"node": "virtual-1", "gpus": [1], "millicpus": 8000, "memory_mib": 65536}]','null',1,1,1798704255429,NULL,NULL,NULL,'succeeded',1798704255498,NULL,NULL,NULL,1798704255509,0,0,0);
INSERT INTO "runs" VALUES('j-50e1e050042c-2','j-50e1e050042c','j-50e1e050042c','research','normal','virtual','','','[{"node": "virtual-0", "gpus": [3], "millicpus": 8000, "memory_mib": 65536}]','null',2,1,1798704255467,NULL,NULL,NULL,'failed',1798704255530,NULL,NULL,NULL,1798704255538,3,0,0);
INSERT INTO "runs" VALUES('j-4e9aada5ac37-1','j-4e9aada5ac37','j-4e9aada5ac37','research','low','virtual','','evicted by urgent (high priority)','[{"node": "virtual-1", "gpus": [0, 1, 2, 3], "millicpus": 32000, "memory_mib": 262144}]','null',1,1,1798704256581,NULL,NULL,'evicted','evicted',1798704256637,NULL,1798704256669,1798704257669,1798704256693,143,0,0);
INSERT INTO "runs" VALUES('j-fd85efab301c-1','j-fd85efab301c','j-fd85efab301c','research','high','virtual','','','[{"node": "virtual-1", "gpus": [0, 1, 2, 3], "millicpus": 32000, "memory_mib": 262144}]','null',1,1,1798704256695,NULL,NULL,NULL,'succeeded',1798704256737,NULL,NULL,NULL,1798704257753,0,0,0);
INSERT INTO "runs" VALUES('j-4e9aada5ac37-2','j-4e9aada5ac37','j-4e9aada5ac37','research','low','virtual','','','[{"node": "virtual-1", "gpus": [0, 1, 2, 3], "millicpus": 32000, "memory_mib": 262144}]','null',2,1,1798704257753,NULL,NULL,NULL,NULL,1798704257828,NULL,NULL,NULL,NULL,NULL,0,0);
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
INSERT INTO "secrets" VALUES('/HOOK','','HOOK','Mt5Pm9BrxVESgRdvAFsBShVcmEKRoSnN+iiWf2l/UE597JE2//Krvy7vnouN4j8=','root',1798704254253);
INSERT INTO "secrets" VALUES('chat/MODEL_TOKEN','chat','MODEL_TOKEN','ofrZ2IzvVbexgJ2tKdHf166B4lfTzVtlplPGFD9PolSgsungWNqhr8c6LfcBXeIoKQ==','root',1798704254312);
CREATE TABLE spans (
	subject TEXT NOT NULL, 
	start_ms BIGINT NOT NULL, 
	end_ms BIGINT, 
	fact TEXT NOT NULL, 
	PRIMARY KEY (subject, start_ms)
);
INSERT INTO "spans" VALUES('node/virtual-0',1798704253657,NULL,'{"gpu_ids":["virtual-0/0","virtual-0/1","virtual-0/2","virtual-0/3"],"gpu_type":"virtual","condition":"up","virtual":true,"stage":null,"cause":null}');
INSERT INTO "spans" VALUES('node/virtual-1',1798704253657,NULL,'{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","condition":"up","virtual":true,"stage":null,"cause":null}');
INSERT INTO "spans" VALUES('node/virtual-2',1798704253657,1798704254026,'{"gpu_ids":["virtual-2/0","virtual-2/1","virtual-2/2","virtual-2/3"],"gpu_type":"virtual","condition":"up","virtual":true,"stage":null,"cause":null}');
INSERT INTO "spans" VALUES('node/virtual-2',1798704254026,NULL,'{"gpu_ids":["virtual-2/0","virtual-2/1","virtual-2/2","virtual-2/3"],"gpu_type":"virtual","condition":"down","virtual":true,"stage":"wait","cause":"maintenance"}');
INSERT INTO "spans" VALUES('block/block:prod:0',1798704254133,NULL,'{"gpu_ids":["virtual-0/0"],"guarantee":"prod","project":"chat","team":"product"}');
INSERT INTO "spans" VALUES('run/e-a37570013554-1',1798704254421,NULL,'{"gpu_ids":["virtual-0/0"],"gpu_type":"virtual","workload":"chat","project":"chat","team":"product","user":"root","guarantee":"prod","is_in_block":true,"priority":"serving","submitted_ms":1798704254323}');
INSERT INTO "spans" VALUES('run/j-50e1e050042c-1',1798704255439,1798704255457,'{"gpu_ids":["virtual-0/3"],"gpu_type":"virtual","workload":"failed","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798704255392}');
INSERT INTO "spans" VALUES('run/j-b8071780de1et00000-1',1798704255491,1798704255509,'{"gpu_ids":["virtual-1/0"],"gpu_type":"virtual","workload":"sweep+0","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798704255419}');
INSERT INTO "spans" VALUES('run/j-b8071780de1et00001-1',1798704255498,1798704255509,'{"gpu_ids":["virtual-1/1"],"gpu_type":"virtual","workload":"sweep+1","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798704255419}');
INSERT INTO "spans" VALUES('run/j-50e1e050042c-2',1798704255530,1798704255538,'{"gpu_ids":["virtual-0/3"],"gpu_type":"virtual","workload":"failed","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798704255392}');
INSERT INTO "spans" VALUES('run/j-b194b78b6980-1',1798704255429,1798704256448,'{"gpu_ids":["virtual-0/1","virtual-0/2"],"gpu_type":"virtual","workload":"done","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798704255364}');
INSERT INTO "spans" VALUES('run/j-4e9aada5ac37-1',1798704256637,1798704256693,'{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","workload":"victim","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"low","submitted_ms":1798704256579}');
INSERT INTO "spans" VALUES('eviction/j-4e9aada5ac37-1',1798704256669,1798704256695,'{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"workload":"victim"}');
INSERT INTO "spans" VALUES('loss/j-4e9aada5ac37-1',1798704256637,1798704256693,'{"gpus":4,"gpu_type":"virtual","workload":"victim","project":"llm","team":"research","user":"root","cause":"eviction"}');
INSERT INTO "spans" VALUES('run/j-fd85efab301c-1',1798704256737,1798704257753,'{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","workload":"urgent","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"high","submitted_ms":1798704256665}');
INSERT INTO "spans" VALUES('run/j-4e9aada5ac37-2',1798704257828,NULL,'{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","workload":"victim","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"low","submitted_ms":1798704256579}');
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
INSERT INTO "tally_minutes" VALUES(1798704240000,'k-681ff6853a62','chat','chat',1798704254737,3,0,0,90,36);
CREATE TABLE tally_spools (
	spool TEXT NOT NULL, 
	serial BIGINT NOT NULL, 
	PRIMARY KEY (spool)
);
INSERT INTO "tally_spools" VALUES('2d1719d9e5dd5e8e678af11443dffb96',1);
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
INSERT INTO "tokens" VALUES('t-b8883bb38e16','242ed39eb15ca6d18cae941b6db0efc423a5c09869458a7bc9b7292fa976994e','root','admin',1798704253762,NULL,NULL,'token',NULL,NULL,'[]');
INSERT INTO "tokens" VALUES('t-7e52603c9b9a','8263493d5e547510c204ac142a734a1d740f7eb6f6e7052e2d60750c016568fd','ada','member',1798704254277,1801296254277,NULL,'token',NULL,NULL,'[]');
INSERT INTO "tokens" VALUES('t-18114ae8bf84','785afb9fb6f0cc659a378136a2140e94e4c51e6affddf06782d6bcee135cbfb3','ben','viewer',1798704254285,NULL,1798704254296,'token',NULL,NULL,'[]');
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
	tasks_made BIGINT DEFAULT '0' NOT NULL, 
	array_id TEXT, 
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
INSERT INTO "workloads" VALUES('e-a37570013554','chat','chat','product','root','root','serving','','{"version": 1, "project": null, "priority": null, "guarantee": "prod", "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": ["python3", "-c", "\nimport os\nfrom http.server import BaseHTTPRequestHandler, HTTPServer\n\nclass Handler(BaseHTTPRequestHandler):\n    def do_GET(self):\n        self.rfile.read(int(self.headers.get(\"Content-Length\", 0)))\n        body = b''{\"choices\":[],\"usage\":{\"prompt_tokens\":30,\"completion_tokens\":12}}''\n        self.send_response(200)\n        self.send_header(\"Content-Length\", str(len(body)))\n        self.end_headers()\n        self.wfile.write(body)\n\n    do_POST = do_GET\n\nHTTPServer((\"127.0.0.1\", int(os.environ[\"PORT\"])), Handler).serve_forever()\n"], "setup": null, "workdir": null, "env": {}, "secrets": ["MODEL_TOKEN"], "grace": "30s", "restart_time": "1m", "kind": "endpoint", "name": "chat", "models": [], "ready": "/", "ready_timeout": "20m", "drain_timeout": "2m", "replicas": {"min": 1, "max": 1}, "schedules": {}, "target_concurrency": 32, "max_concurrency": null, "scale_down_after": "5m", "max_queue": 1000, "queue_timeout": "5m", "settle_time": "3s"}','{}','[1]','[]','{"good": {"spec": {"version": 1, "project": null, "priority": null, "guarantee": "prod", "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": ["python3", "-c", "\nimport os\nfrom http.server import BaseHTTPRequestHandler, HTTPServer\n\nclass Handler(BaseHTTPRequestHandler):\n    def do_GET(self):\n        self.rfile.read(int(self.headers.get(\"Content-Length\", 0)))\n        body = b''{\"choices\":[],\"usage\":{\"prompt_tokens\":30,\"completion_tokens\":12}}''\n        self.send_response(200)\n        self.send_header(\"Content-Length\", str(len(body)))\n        self.end_headers()\n        self.wfile.write(body)\n\n    do_POST = do_GET\n\nHTTPServer((\"127.0.0.1\", int(os.environ[\"PORT\"])), Handler).serve_forever()\n"], "setup": null, "workdir": null, "env": {}, "secrets": ["MODEL_TOKEN"], "grace": "30s", "restart_time": "1m", "kind": "endpoint", "name": "chat", "models": [], "ready": "/", "ready_timeout": "20m", "drain_timeout": "2m", "replicas": {"min": 1, "max": 1}, "schedules": {}, "target_concurrency": 32, "max_concurrency": null, "scale_down_after": "5m", "max_queue": 1000, "queue_timeout": "5m", "settle_time": "3s"}, "inherited_env": {}, "revision": 4189343263123767178, "startup_ms": 158}, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]',0,NULL,1798704254323,1,0,0,0,0,4189343263123767178,2,0,0,NULL,NULL,NULL,NULL,NULL,NULL,1,NULL,NULL);
INSERT INTO "workloads" VALUES('j-b194b78b6980','done','llm','research','root','root','normal','','{"version": 1, "project": "llm", "priority": null, "guarantee": null, "gpus": "2", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "sleep 1", "setup": null, "workdir": null, "env": {"NOTE": "gr\u00f6\u00dfe"}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "done", "nodes": 1, "on_eviction": "requeue", "time_limit": "1h", "progress_timeout": null, "retries": 0, "ray": false, "array": null, "max_parallel": null, "after": [], "after_any": []}','{}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]',0,NULL,1798704255364,1,0,0,0,0,1,1,0,0,NULL,NULL,'succeeded',NULL,NULL,NULL,NULL,1798704256448,0);
INSERT INTO "workloads" VALUES('j-50e1e050042c','failed','llm','research','root','root','normal','exited with status 3','{"version": 1, "project": "llm", "priority": null, "guarantee": null, "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "exit 3", "setup": null, "workdir": null, "env": {}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "failed", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "retries": 1, "ray": false, "array": null, "max_parallel": null, "after": [], "after_any": []}','{}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]',0,NULL,1798704255392,2,2,0,2,1798704256541,1,1,0,0,NULL,NULL,'failed','exit_status','exited with status 3',NULL,NULL,1798704255538,3);
INSERT INTO "workloads" VALUES('j-b8071780de1e','sweep','llm','research','root','root','normal','','{"version": 1, "project": "llm", "priority": null, "guarantee": null, "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "true", "setup": null, "workdir": null, "env": {}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "sweep", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "retries": 0, "ray": false, "array": "0-1", "max_parallel": null, "after": [], "after_any": []}','{}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]',2,NULL,1798704255419,1,0,0,0,0,1,1,0,0,NULL,NULL,'succeeded',NULL,NULL,NULL,NULL,1798704255514,0);
INSERT INTO "workloads" VALUES('j-b8071780de1et00000','sweep+0','llm','research','root','root','normal','','{"version": 1, "project": "llm", "priority": null, "guarantee": null, "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "true", "setup": null, "workdir": null, "env": {}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "sweep", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "retries": 0, "ray": false, "array": "0-1", "max_parallel": null, "after": [], "after_any": []}','{"GPUPOOL_ARRAY_ID": "j-b8071780de1e", "GPUPOOL_ARRAY_INDEX": "0", "GPUPOOL_ARRAY_SIZE": "2"}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]',0,'j-b8071780de1e',1798704255419,1,0,0,0,0,1,1,0,0,NULL,NULL,'succeeded',NULL,NULL,NULL,NULL,1798704255509,0);
INSERT INTO "workloads" VALUES('j-b8071780de1et00001','sweep+1','llm','research','root','root','normal','','{"version": 1, "project": "llm", "priority": null, "guarantee": null, "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "true", "setup": null, "workdir": null, "env": {}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "sweep", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "retries": 0, "ray": false, "array": "0-1", "max_parallel": null, "after": [], "after_any": []}','{"GPUPOOL_ARRAY_ID": "j-b8071780de1e", "GPUPOOL_ARRAY_INDEX": "1", "GPUPOOL_ARRAY_SIZE": "2"}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]',0,'j-b8071780de1e',1798704255419,1,0,0,0,0,1,1,0,0,NULL,NULL,'succeeded',NULL,NULL,NULL,NULL,1798704255509,0);
INSERT INTO "workloads" VALUES('j-4e9aada5ac37','victim','llm','research','root','root','low','','{"version": 1, "project": "llm", "priority": "low", "guarantee": null, "gpus": "4", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "sleep 3600", "setup": null, "workdir": null, "env": {}, "secrets": [], "grace": "1s", "restart_time": "1m", "kind": "job", "name": "victim", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "retries": 0, "ray": false, "array": null, "max_parallel": null, "after": [], "after_any": []}','{}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]',0,NULL,1798704256579,2,0,1,0,0,1,1,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workloads" VALUES('j-fd85efab301c','urgent','llm','research','root','root','high','','{"version": 1, "project": "llm", "priority": "high", "guarantee": null, "gpus": "4", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "sleep 1", "setup": null, "workdir": null, "env": {}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "urgent", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "retries": 0, "ray": false, "array": null, "max_parallel": null, "after": [], "after_any": []}','{}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]',0,NULL,1798704256665,1,0,0,0,0,1,1,0,0,NULL,NULL,'succeeded',NULL,NULL,NULL,NULL,1798704257753,0);
INSERT INTO "workloads" VALUES('j-b0aeaea22968','later','llm','research','root','root','normal','','{"version": 1, "project": "llm", "priority": null, "guarantee": null, "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "true", "setup": null, "workdir": null, "env": {}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "later", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "retries": 0, "ray": false, "array": null, "max_parallel": null, "after": ["victim"], "after_any": []}','{}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','["j-4e9aada5ac37"]','[]','[]',0,NULL,1798704257885,0,0,0,0,0,1,1,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE INDEX workloads_by_name ON workloads (name, submitted_ms);
CREATE INDEX workloads_by_end ON workloads (ended_ms, id, project, user, final_state, name);
CREATE INDEX runs_by_end ON runs (ended_ms);
CREATE INDEX runs_by_workload ON runs (workload_id, attempt);
CREATE INDEX tickets_by_close ON tickets (closed_ms);
CREATE INDEX tickets_by_engine_id ON tickets (engine_id);
CREATE INDEX observations_by_subject ON observations (subject);
CREATE INDEX spans_by_start ON spans (start_ms);
CREATE INDEX spans_by_end ON spans (end_ms, start_ms);
CREATE INDEX pages_by_end ON pages (end_ms);
CREATE INDEX activity_by_grain ON activity (is_daily, start_ms);
CREATE INDEX activity_by_end ON activity (end_ms, start_ms);
CREATE INDEX events_by_subject ON events (subject);
CREATE INDEX events_by_kind ON events (kind);
CREATE INDEX events_by_workload ON events (workload_id);
COMMIT;
