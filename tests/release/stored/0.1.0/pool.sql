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
INSERT INTO "events" VALUES(1,1798709322174,'node','gpupool','virtual-0','ready, with 4 virtual GPUs',NULL);
INSERT INTO "events" VALUES(2,1798709322174,'node','gpupool','virtual-1','ready, with 4 virtual GPUs',NULL);
INSERT INTO "events" VALUES(3,1798709322174,'node','gpupool','virtual-2','ready, with 4 virtual GPUs',NULL);
INSERT INTO "events" VALUES(4,1798709322183,'policy','root','stored','changed name, timezone, commitments, teams',NULL);
INSERT INTO "events" VALUES(5,1798709322254,'token','root','t-933918c42346','created for root as admin',NULL);
INSERT INTO "events" VALUES(6,1798709322259,'pool','root','stored','the control plane started',NULL);
INSERT INTO "events" VALUES(7,1798709322424,'repair','root','virtual-2','drained: a fan is loud',NULL);
INSERT INTO "events" VALUES(8,1798709322427,'node','gpupool','virtual-2','draining, with 4 virtual GPUs: drained by root: a fan is loud',NULL);
INSERT INTO "events" VALUES(9,1798709322427,'node','gpupool','virtual-2','down, with 4 virtual GPUs: drained by root: a fan is loud',NULL);
INSERT INTO "events" VALUES(10,1798709322472,'policy','root','stored','changed guarantees',NULL);
INSERT INTO "events" VALUES(11,1798709322480,'guarantee','gpupool','prod','holds 1 GPU on virtual-0',NULL);
INSERT INTO "events" VALUES(12,1798709322539,'secret','root','stored','secret HOOK of the control plane created',NULL);
INSERT INTO "events" VALUES(13,1798709322551,'token','root','t-f0cc5e7a3692','created for ada as member',NULL);
INSERT INTO "events" VALUES(14,1798709322556,'token','root','t-35420af2c089','created for ben as viewer',NULL);
INSERT INTO "events" VALUES(15,1798709322560,'token','root','t-35420af2c089','revoked for ben',NULL);
INSERT INTO "events" VALUES(16,1798709322564,'secret','root','chat','secret MODEL_TOKEN created',NULL);
INSERT INTO "events" VALUES(17,1798709322569,'submitted','root','chat','endpoint of project chat: 1 GPU a replica at serving priority','e-516132666211');
INSERT INTO "events" VALUES(18,1798709322627,'started','gpupool','chat','replica 1 on 1 GPU of virtual-0, in guarantee prod','e-516132666211');
INSERT INTO "events" VALUES(19,1798709322716,'ready','gpupool','chat','replica 1 is ready','e-516132666211');
INSERT INTO "events" VALUES(20,1798709322729,'key','root','chat','key k-71f3dc9382d0 created','e-516132666211');
INSERT INTO "events" VALUES(21,1798709322740,'key','root','chat','key k-802b5f184f2a created',NULL);
INSERT INTO "events" VALUES(22,1798709322747,'key','root','chat','key k-802b5f184f2a revoked',NULL);
INSERT INTO "events" VALUES(23,1798709323402,'submitted','root','done','job of project llm: 2 GPUs at normal priority','j-6fd455bda08f');
INSERT INTO "events" VALUES(24,1798709323416,'submitted','root','failed','job of project llm: 1 GPU at normal priority','j-af2c2ca659fb');
INSERT INTO "events" VALUES(25,1798709323435,'submitted','root','sweep','job of project llm: 2 tasks of 1 GPU at normal priority','j-38a5778bb609');
INSERT INTO "events" VALUES(26,1798709323430,'started','gpupool','done','run 1 on 2 GPUs of virtual-0','j-6fd455bda08f');
INSERT INTO "events" VALUES(27,1798709323447,'started','gpupool','failed','run 1 on 1 GPU of virtual-0','j-af2c2ca659fb');
INSERT INTO "events" VALUES(28,1798709323462,'requeued','gpupool','failed','exited with status 3','j-af2c2ca659fb');
INSERT INTO "events" VALUES(29,1798709323475,'started','gpupool','sweep+0','run 1 on 1 GPU of virtual-1','j-38a5778bb609t00000');
INSERT INTO "events" VALUES(30,1798709323483,'succeeded','gpupool','sweep+0','finished','j-38a5778bb609t00000');
INSERT INTO "events" VALUES(31,1798709323487,'started','gpupool','sweep+1','run 1 on 1 GPU of virtual-1','j-38a5778bb609t00001');
INSERT INTO "events" VALUES(32,1798709323498,'succeeded','gpupool','sweep+1','finished','j-38a5778bb609t00001');
INSERT INTO "events" VALUES(33,1798709323511,'started','gpupool','failed','run 2 on 1 GPU of virtual-0','j-af2c2ca659fb');
INSERT INTO "events" VALUES(34,1798709323519,'succeeded','gpupool','sweep','finished','j-38a5778bb609');
INSERT INTO "events" VALUES(35,1798709323518,'failed','gpupool','failed','exited with status 3','j-af2c2ca659fb');
INSERT INTO "events" VALUES(36,1798709324441,'succeeded','gpupool','done','finished','j-6fd455bda08f');
INSERT INTO "events" VALUES(37,1798709324597,'submitted','root','victim','job of project llm: 4 GPUs at low priority','j-91f321f854da');
INSERT INTO "events" VALUES(38,1798709324619,'started','gpupool','victim','run 1 on 4 GPUs of virtual-1','j-91f321f854da');
INSERT INTO "events" VALUES(39,1798709324644,'submitted','root','urgent','job of project llm: 4 GPUs at high priority','j-fda2456ec4e2');
INSERT INTO "events" VALUES(40,1798709324646,'evicted','root','victim','evicted by urgent (high priority), with 1s to save','j-91f321f854da');
INSERT INTO "events" VALUES(41,1798709324661,'requeued','gpupool','victim','evicted by urgent (high priority)','j-91f321f854da');
INSERT INTO "events" VALUES(42,1798709324693,'started','gpupool','urgent','run 1 on 4 GPUs of virtual-1','j-fda2456ec4e2');
INSERT INTO "events" VALUES(43,1798709325702,'succeeded','gpupool','urgent','finished','j-fda2456ec4e2');
INSERT INTO "events" VALUES(44,1798709325734,'started','gpupool','victim','run 2 on 4 GPUs of virtual-1','j-91f321f854da');
INSERT INTO "events" VALUES(45,1798709325778,'submitted','root','later','job of project llm: 1 GPU at normal priority','j-08560cc86995');
INSERT INTO "events" VALUES(46,1798709327046,'pool','root','stored','the control plane stops',NULL);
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
INSERT INTO "key_totals" VALUES('k-71f3dc9382d0',1798709322853,3,0,0,90,36);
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
INSERT INTO "keys" VALUES('k-71f3dc9382d0','71a569a5e05bd4eaf251e595778c6104adae03b1fc879f44f9423987018f8c1e','chat','root',1798709322729,'chat','web',NULL,600,NULL,'normal');
INSERT INTO "keys" VALUES('k-802b5f184f2a','6640dc31b623e31b5688a8b586b6e0ef134959885047483708a00ed48b64ed19','chat','root',1798709322740,NULL,NULL,1798709322747,NULL,NULL,'low');
CREATE TABLE marks (
	name TEXT NOT NULL, 
	at_ms BIGINT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "marks" VALUES('observed',1798709327156);
INSERT INTO "marks" VALUES('joined',1798709322174);
INSERT INTO "marks" VALUES('changed',1798709327156);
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
INSERT INTO "node_records" VALUES('virtual-0','{"name": "virtual-0", "boot_id": "1c49f5d0-8436-4aeb-9103-f68e930384a9", "booted_ms": 1798709322194, "sequence": -1, "hardware": [], "is_new_hardware": false, "was_reachable": false, "excused_until_ms": 0, "waived": [], "is_spare": false, "kept_for": [], "kept_until_ms": 0, "maintenance": null, "news": null, "repair": null, "watched_ms": 1798709322196, "tested_ms": null, "stages": [], "speeds": {}}');
INSERT INTO "node_records" VALUES('virtual-1','{"name": "virtual-1", "boot_id": "8bef43c7-94b8-4e5e-8c8a-f0c7f904ad55", "booted_ms": 1798709322195, "sequence": -1, "hardware": [], "is_new_hardware": false, "was_reachable": false, "excused_until_ms": 0, "waived": [], "is_spare": false, "kept_for": [], "kept_until_ms": 0, "maintenance": null, "news": null, "repair": null, "watched_ms": 1798709322203, "tested_ms": null, "stages": [], "speeds": {}}');
INSERT INTO "node_records" VALUES('virtual-2','{"name": "virtual-2", "boot_id": "8b4b87ed-63dd-43ec-a960-6657c96464d8", "booted_ms": 1798709322195, "sequence": -1, "hardware": [], "is_new_hardware": false, "was_reachable": false, "excused_until_ms": 0, "waived": [], "is_spare": false, "kept_for": [], "kept_until_ms": 0, "maintenance": "drained by root: a fan is loud", "news": null, "repair": {"id": "ea14bd7b5c4d", "cause": "maintenance", "began_ms": 1798709322424, "step": "maintenance", "step_ms": 1798709322427, "remedy": "none", "urgency": "when-idle", "fault": null, "untreated": null, "note": "", "told": "", "boot_id": "8b4b87ed-63dd-43ec-a960-6657c96464d8", "is_asked": false, "tries": 0, "retry_ms": null, "remedies": 0, "was_replaced": false, "treated_with": null, "awaits_test": false, "is_held": false, "is_approved": true, "may_replace": false, "doubted_partners": [], "crashed_since_ms": null, "trial": {"depth": "standard", "failures": 0, "is_alone_sound": false, "partner": null, "failed_with": [], "pair_fault": null}, "exam": null}, "watched_ms": 1798709322211, "tested_ms": null, "stages": [], "speeds": {}}');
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
INSERT INTO "observations" VALUES(1,1798709322174,'node/virtual-0','{"gpu_ids":["virtual-0/0","virtual-0/1","virtual-0/2","virtual-0/3"],"gpu_type":"virtual","condition":"up","virtual":true,"stage":null,"cause":null}');
INSERT INTO "observations" VALUES(2,1798709322174,'node/virtual-1','{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","condition":"up","virtual":true,"stage":null,"cause":null}');
INSERT INTO "observations" VALUES(3,1798709322174,'node/virtual-2','{"gpu_ids":["virtual-2/0","virtual-2/1","virtual-2/2","virtual-2/3"],"gpu_type":"virtual","condition":"up","virtual":true,"stage":null,"cause":null}');
INSERT INTO "observations" VALUES(4,1798709322427,'node/virtual-2','{"gpu_ids":["virtual-2/0","virtual-2/1","virtual-2/2","virtual-2/3"],"gpu_type":"virtual","condition":"down","virtual":true,"stage":"drain","cause":"maintenance"}');
INSERT INTO "observations" VALUES(5,1798709322427,'node/virtual-2','{"gpu_ids":["virtual-2/0","virtual-2/1","virtual-2/2","virtual-2/3"],"gpu_type":"virtual","condition":"down","virtual":true,"stage":"wait","cause":"maintenance"}');
INSERT INTO "observations" VALUES(6,1798709322480,'block/block:prod:0','{"gpu_ids":["virtual-0/0"],"guarantee":"prod","project":"chat","team":"product"}');
INSERT INTO "observations" VALUES(7,1798709322627,'run/e-516132666211-1','{"gpu_ids":["virtual-0/0"],"gpu_type":"virtual","workload":"chat","project":"chat","team":"product","user":"root","guarantee":"prod","is_in_block":true,"priority":"serving","submitted_ms":1798709322569}');
INSERT INTO "observations" VALUES(8,1798709323430,'run/j-6fd455bda08f-1','{"gpu_ids":["virtual-0/1","virtual-0/2"],"gpu_type":"virtual","workload":"done","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798709323402}');
INSERT INTO "observations" VALUES(9,1798709323447,'run/j-af2c2ca659fb-1','{"gpu_ids":["virtual-0/3"],"gpu_type":"virtual","workload":"failed","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798709323416}');
INSERT INTO "observations" VALUES(10,1798709323462,'run/j-af2c2ca659fb-1',NULL);
INSERT INTO "observations" VALUES(11,1798709323475,'run/j-38a5778bb609t00000-1','{"gpu_ids":["virtual-1/0"],"gpu_type":"virtual","workload":"sweep+0","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798709323435}');
INSERT INTO "observations" VALUES(12,1798709323483,'run/j-38a5778bb609t00000-1',NULL);
INSERT INTO "observations" VALUES(13,1798709323487,'run/j-38a5778bb609t00001-1','{"gpu_ids":["virtual-1/1"],"gpu_type":"virtual","workload":"sweep+1","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798709323435}');
INSERT INTO "observations" VALUES(14,1798709323498,'run/j-38a5778bb609t00001-1',NULL);
INSERT INTO "observations" VALUES(15,1798709323511,'run/j-af2c2ca659fb-2','{"gpu_ids":["virtual-0/3"],"gpu_type":"virtual","workload":"failed","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798709323416}');
INSERT INTO "observations" VALUES(16,1798709323518,'run/j-af2c2ca659fb-2',NULL);
INSERT INTO "observations" VALUES(17,1798709324441,'run/j-6fd455bda08f-1',NULL);
INSERT INTO "observations" VALUES(18,1798709324619,'run/j-91f321f854da-1','{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","workload":"victim","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"low","submitted_ms":1798709324597}');
INSERT INTO "observations" VALUES(19,1798709324646,'eviction/j-91f321f854da-1','{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"workload":"victim"}');
INSERT INTO "observations" VALUES(20,1798709324661,'run/j-91f321f854da-1',NULL);
INSERT INTO "observations" VALUES(21,1798709324662,'eviction/j-91f321f854da-1',NULL);
INSERT INTO "observations" VALUES(22,1798709324619,'loss/j-91f321f854da-1','{"gpus":4,"gpu_type":"virtual","workload":"victim","project":"llm","team":"research","user":"root","cause":"eviction"}');
INSERT INTO "observations" VALUES(23,1798709324661,'loss/j-91f321f854da-1',NULL);
INSERT INTO "observations" VALUES(24,1798709324693,'run/j-fda2456ec4e2-1','{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","workload":"urgent","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"high","submitted_ms":1798709324644}');
INSERT INTO "observations" VALUES(25,1798709325702,'run/j-fda2456ec4e2-1',NULL);
INSERT INTO "observations" VALUES(26,1798709325734,'run/j-91f321f854da-2','{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","workload":"victim","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"low","submitted_ms":1798709324597}');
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
INSERT INTO "policies" VALUES(1,1798709322183,'{"kind": "pool", "version": 1, "name": "stored", "engine": "local", "timezone": "Europe/Berlin", "commitments": {"year": {"gpus": 8, "gpu_type": null, "start": "2020-01-01", "end": "2990-01-01", "price_per_gpu_hour": "210", "currency": "USD", "provider": null, "region": null, "notice_by": null, "exchangeable": null, "resizable": null, "at_end": null}}, "costs": {}, "teams": {"product": {"projects": ["chat"], "members": [], "groups": [], "quota": 2, "limit": null, "max_priority": "serving", "cost_center": null, "accounts": []}, "research": {"projects": ["llm"], "members": ["ada"], "groups": [], "quota": 4, "limit": null, "max_priority": "high", "cost_center": null, "accounts": []}}, "users": {}, "access": {"url": null, "hosts": [], "session": "12h", "oidc": null}, "guarantees": {}, "eviction": {"mode": "enforce", "min_runtime": "5m", "hold_after": "10m", "max_grace": {"default": "10m", "low": null, "normal": null, "high": null, "serving": null}}, "idle": {"warn_after": null, "stop_after": null}, "containers": {"runtime": null, "program": null, "allowed_mounts": []}, "health": {"mode": "enforce", "spares": 0, "max_drained_percent": 10, "max_fatal_percent": 50, "max_replacements_per_hour": 2, "hold_at": null, "boot_grace": "5m", "reboot_timeout": "20m", "lost_after": "15s", "tests": {"run_as": null, "python": null, "every": "7d", "timeout": "3h", "new_nodes": true, "new_depth": "deep"}, "rules": {}, "expect": {}}, "provider": {"onprem": null}, "slurm": {"qos": {}, "soperator": null}, "kubernetes": {"namespace": "gpupool-work", "kubeconfig": null, "context": null, "node_selector": {}, "tolerations": [], "image": null, "pull_secrets": [], "checkpoint_claim": null, "priority_class": "gpupool", "run_as": 1000, "start_timeout": "30m", "project_label": "gpupool/project", "user_label": "gpupool/user"}, "alerts": {}}');
INSERT INTO "policies" VALUES(2,1798709322472,'{"kind": "pool", "version": 1, "name": "stored", "engine": "local", "timezone": "Europe/Berlin", "commitments": {"year": {"gpus": 8, "gpu_type": null, "start": "2020-01-01", "end": "2990-01-01", "price_per_gpu_hour": "210", "currency": "USD", "provider": null, "region": null, "notice_by": null, "exchangeable": null, "resizable": null, "at_end": null}}, "costs": {}, "teams": {"product": {"projects": ["chat"], "members": [], "groups": [], "quota": 2, "limit": null, "max_priority": "serving", "cost_center": null, "accounts": []}, "research": {"projects": ["llm"], "members": ["ada"], "groups": [], "quota": 4, "limit": null, "max_priority": "high", "cost_center": null, "accounts": []}}, "users": {}, "access": {"url": null, "hosts": [], "session": "12h", "oidc": null}, "guarantees": {"prod": {"project": "chat", "gpus": 1, "gpu_type": null, "block": 1, "run_as": null}}, "eviction": {"mode": "enforce", "min_runtime": "5m", "hold_after": "10m", "max_grace": {"default": "10m", "low": null, "normal": null, "high": null, "serving": null}}, "idle": {"warn_after": null, "stop_after": null}, "containers": {"runtime": null, "program": null, "allowed_mounts": []}, "health": {"mode": "enforce", "spares": 0, "max_drained_percent": 10, "max_fatal_percent": 50, "max_replacements_per_hour": 2, "hold_at": null, "boot_grace": "5m", "reboot_timeout": "20m", "lost_after": "15s", "tests": {"run_as": null, "python": null, "every": "7d", "timeout": "3h", "new_nodes": true, "new_depth": "deep"}, "rules": {}, "expect": {}}, "provider": {"onprem": null}, "slurm": {"qos": {}, "soperator": null}, "kubernetes": {"namespace": "gpupool-work", "kubeconfig": null, "context": null, "node_selector": {}, "tolerations": [], "image": null, "pull_secrets": [], "checkpoint_claim": null, "priority_class": "gpupool", "run_as": 1000, "start_timeout": "30m", "project_label": "gpupool/project", "user_label": "gpupool/user"}, "alerts": {}}');
CREATE TABLE reservations (
	demand_id TEXT NOT NULL, 
	gpu_type TEXT NOT NULL, 
	placements JSON NOT NULL, 
	since_ms BIGINT NOT NULL, 
	expires_ms BIGINT, 
	holder_id TEXT, 
	PRIMARY KEY (demand_id)
);
INSERT INTO "reservations" VALUES('block:prod:0','virtual','[{"node": "virtual-0", "gpus": [0], "millicpus": 8000, "memory_mib": 65536}]',1798709322480,NULL,NULL);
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
INSERT INTO "runs" VALUES('e-516132666211-1','e-516132666211','e-516132666211:1','product','serving','virtual','b2be6ef09c0e34b600543ae5441ace1056c08194a310d11c719bb9bdd7b5204d','','[{"node": "virtual-0", "gpus": [0], "millicpus": 8000, "memory_mib": 65536}]','{"host": "127.0.0.1", "port": 28005, "lifeline_port": 32533, "ready_path": null}',1,4189343263123767178,1798709322577,'prod',NULL,NULL,NULL,1798709322627,93,NULL,NULL,NULL,NULL,0,0);
INSERT INTO "runs" VALUES('j-6fd455bda08f-1','j-6fd455bda08f','j-6fd455bda08f','research','normal','virtual','','','[{"node": "virtual-0", "gpus": [1, 2], "millicpus": 16000, "memory_mib": 131072}]','null',1,1,1798709323404,NULL,NULL,NULL,'succeeded',1798709323430,NULL,NULL,NULL,1798709324441,0,0,0);
INSERT INTO "runs" VALUES('j-af2c2ca659fb-1','j-af2c2ca659fb','j-af2c2ca659fb','research','normal','virtual','','','[{"node": "virtual-0", "gpus": [3], "millicpus": 8000, "memory_mib": 65536}]','null',1,1,1798709323418,NULL,NULL,NULL,'failed',1798709323447,NULL,NULL,NULL,1798709323462,3,0,0);
INSERT INTO "runs" VALUES('j-38a5778bb609t00000-1','j-38a5778bb609t00000','j-38a5778bb609t00000','research','normal','virtual','','','[{"node": "virtual-1", "gpus": [0], "millicpus": 8000, "memory_mib": 65536}]','null',1,1,1798709323437,NULL,NULL,NULL,'succeeded',1798709323475,NULL,NULL,NULL,1798709323483,0,0,0);
INSERT INTO "runs" VALUES('j-38a5778bb609t00001-1','j-38a5778bb609t00001','j-38a5778bb609t00001','research','normal','virtual','','','[{"node": "virtual-1", "gpus": [1], "millicpus": 8000, "memory_mib": 65536}]','null',1,1,1798709323437,NULL,NULL,NULL,'succeeded',1798709323487,NULL,NULL,NULL,1798709323498,0,0,0);
INSERT INTO "runs" VALUES('j-af2c2ca659fb-2','j-af2c2ca659fb','j-af2c2ca659fb','research','normal','virtual','','','[{"node": "virtual-0", "gpus": [3], "millicpus": 8000, "memory_mib": 65536}]','null',2,1,1798709323482,NULL,NULL,NULL,'failed',1798709323511,NULL,NULL,NULL,1798709323518,3,0,0);
INSERT INTO "runs" VALUES('j-91f321f854da-1','j-91f321f854da','j-91f321f854da','research','low','virtual','','evicted by urgent (high priority)','[{"node": "virtual-1", "gpus": [0, 1, 2, 3], "millicpus": 32000, "memory_mib": 262144}]','null',1,1,1798709324599,NULL,NULL,'evicted','evicted',1798709324619,NULL,1798709324646,1798709325646,1798709324661,143,0,0);
INSERT INTO "runs" VALUES('j-fda2456ec4e2-1','j-fda2456ec4e2','j-fda2456ec4e2','research','high','virtual','','','[{"node": "virtual-1", "gpus": [0, 1, 2, 3], "millicpus": 32000, "memory_mib": 262144}]','null',1,1,1798709324662,NULL,NULL,NULL,'succeeded',1798709324693,NULL,NULL,NULL,1798709325702,0,0,0);
INSERT INTO "runs" VALUES('j-91f321f854da-2','j-91f321f854da','j-91f321f854da','research','low','virtual','','','[{"node": "virtual-1", "gpus": [0, 1, 2, 3], "millicpus": 32000, "memory_mib": 262144}]','null',2,1,1798709325707,NULL,NULL,NULL,NULL,1798709325734,NULL,NULL,NULL,NULL,NULL,0,0);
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
INSERT INTO "secrets" VALUES('/HOOK','','HOOK','gIR7T7jPuEaOGHkcCoL3Z1vDoK7M/R0uZ5WVpInnRA44lOS+HrUU3p3mjfXRDdk=','root',1798709322539);
INSERT INTO "secrets" VALUES('chat/MODEL_TOKEN','chat','MODEL_TOKEN','BHeA60+wbhSOpaz4q6FmQuHBWKO/xmnDQvkLICWjLi9CSpnRubxPUHM54biElQHbLw==','root',1798709322564);
CREATE TABLE spans (
	subject TEXT NOT NULL, 
	start_ms BIGINT NOT NULL, 
	end_ms BIGINT, 
	fact TEXT NOT NULL, 
	PRIMARY KEY (subject, start_ms)
);
INSERT INTO "spans" VALUES('node/virtual-0',1798709322174,NULL,'{"gpu_ids":["virtual-0/0","virtual-0/1","virtual-0/2","virtual-0/3"],"gpu_type":"virtual","condition":"up","virtual":true,"stage":null,"cause":null}');
INSERT INTO "spans" VALUES('node/virtual-1',1798709322174,NULL,'{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","condition":"up","virtual":true,"stage":null,"cause":null}');
INSERT INTO "spans" VALUES('node/virtual-2',1798709322174,1798709322427,'{"gpu_ids":["virtual-2/0","virtual-2/1","virtual-2/2","virtual-2/3"],"gpu_type":"virtual","condition":"up","virtual":true,"stage":null,"cause":null}');
INSERT INTO "spans" VALUES('node/virtual-2',1798709322427,NULL,'{"gpu_ids":["virtual-2/0","virtual-2/1","virtual-2/2","virtual-2/3"],"gpu_type":"virtual","condition":"down","virtual":true,"stage":"wait","cause":"maintenance"}');
INSERT INTO "spans" VALUES('block/block:prod:0',1798709322480,NULL,'{"gpu_ids":["virtual-0/0"],"guarantee":"prod","project":"chat","team":"product"}');
INSERT INTO "spans" VALUES('run/e-516132666211-1',1798709322627,NULL,'{"gpu_ids":["virtual-0/0"],"gpu_type":"virtual","workload":"chat","project":"chat","team":"product","user":"root","guarantee":"prod","is_in_block":true,"priority":"serving","submitted_ms":1798709322569}');
INSERT INTO "spans" VALUES('run/j-af2c2ca659fb-1',1798709323447,1798709323462,'{"gpu_ids":["virtual-0/3"],"gpu_type":"virtual","workload":"failed","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798709323416}');
INSERT INTO "spans" VALUES('run/j-38a5778bb609t00000-1',1798709323475,1798709323483,'{"gpu_ids":["virtual-1/0"],"gpu_type":"virtual","workload":"sweep+0","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798709323435}');
INSERT INTO "spans" VALUES('run/j-38a5778bb609t00001-1',1798709323487,1798709323498,'{"gpu_ids":["virtual-1/1"],"gpu_type":"virtual","workload":"sweep+1","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798709323435}');
INSERT INTO "spans" VALUES('run/j-af2c2ca659fb-2',1798709323511,1798709323518,'{"gpu_ids":["virtual-0/3"],"gpu_type":"virtual","workload":"failed","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798709323416}');
INSERT INTO "spans" VALUES('run/j-6fd455bda08f-1',1798709323430,1798709324441,'{"gpu_ids":["virtual-0/1","virtual-0/2"],"gpu_type":"virtual","workload":"done","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"normal","submitted_ms":1798709323402}');
INSERT INTO "spans" VALUES('run/j-91f321f854da-1',1798709324619,1798709324661,'{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","workload":"victim","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"low","submitted_ms":1798709324597}');
INSERT INTO "spans" VALUES('eviction/j-91f321f854da-1',1798709324646,1798709324662,'{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"workload":"victim"}');
INSERT INTO "spans" VALUES('loss/j-91f321f854da-1',1798709324619,1798709324661,'{"gpus":4,"gpu_type":"virtual","workload":"victim","project":"llm","team":"research","user":"root","cause":"eviction"}');
INSERT INTO "spans" VALUES('run/j-fda2456ec4e2-1',1798709324693,1798709325702,'{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","workload":"urgent","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"high","submitted_ms":1798709324644}');
INSERT INTO "spans" VALUES('run/j-91f321f854da-2',1798709325734,NULL,'{"gpu_ids":["virtual-1/0","virtual-1/1","virtual-1/2","virtual-1/3"],"gpu_type":"virtual","workload":"victim","project":"llm","team":"research","user":"root","guarantee":null,"is_in_block":false,"priority":"low","submitted_ms":1798709324597}');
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
INSERT INTO "tally_minutes" VALUES(1798709280000,'k-71f3dc9382d0','chat','chat',1798709322842,3,0,0,90,36);
CREATE TABLE tally_spools (
	spool TEXT NOT NULL, 
	serial BIGINT NOT NULL, 
	PRIMARY KEY (spool)
);
INSERT INTO "tally_spools" VALUES('507a04af6055b7e63665d7bb6e0efe67',1);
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
INSERT INTO "tokens" VALUES('t-933918c42346','7709adf7c9df3e61c52ff31b05e71fe8624c49154952a82146ab3e840544dd9c','root','admin',1798709322254,NULL,NULL,'token',NULL,NULL,'[]');
INSERT INTO "tokens" VALUES('t-f0cc5e7a3692','a141495780c53d4966df3fe2ce0e9f003b3e99327fa9b53c92c28bc290d51350','ada','member',1798709322551,1801301322551,NULL,'token',NULL,NULL,'[]');
INSERT INTO "tokens" VALUES('t-35420af2c089','2b1508b9352ce794cb5a31ee0018e1a8900141e9b88e154e439ac126d1b3ebf4','ben','viewer',1798709322556,NULL,1798709322560,'token',NULL,NULL,'[]');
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
INSERT INTO "workloads" VALUES('e-516132666211','chat','chat','product','root','root','serving','','{"version": 1, "project": null, "priority": null, "guarantee": "prod", "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": ["python3", "-c", "\nimport os\nfrom http.server import BaseHTTPRequestHandler, HTTPServer\n\nclass Handler(BaseHTTPRequestHandler):\n    def do_GET(self):\n        self.rfile.read(int(self.headers.get(\"Content-Length\", 0)))\n        body = b''{\"choices\":[],\"usage\":{\"prompt_tokens\":30,\"completion_tokens\":12}}''\n        self.send_response(200)\n        self.send_header(\"Content-Length\", str(len(body)))\n        self.end_headers()\n        self.wfile.write(body)\n\n    do_POST = do_GET\n\nHTTPServer((\"127.0.0.1\", int(os.environ[\"PORT\"])), Handler).serve_forever()\n"], "setup": null, "workdir": null, "upload": null, "env": {}, "secrets": ["MODEL_TOKEN"], "grace": "30s", "restart_time": "1m", "kind": "endpoint", "name": "chat", "models": [], "ready": "/", "ready_timeout": "20m", "drain_timeout": "2m", "replicas": {"min": 1, "max": 1}, "schedules": {}, "target_concurrency": 32, "max_concurrency": null, "scale_down_after": "5m", "max_queue": 1000, "queue_timeout": "5m", "settle_time": "3s"}','{}','[1]','[]','{"good": {"spec": {"version": 1, "project": null, "priority": null, "guarantee": "prod", "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": ["python3", "-c", "\nimport os\nfrom http.server import BaseHTTPRequestHandler, HTTPServer\n\nclass Handler(BaseHTTPRequestHandler):\n    def do_GET(self):\n        self.rfile.read(int(self.headers.get(\"Content-Length\", 0)))\n        body = b''{\"choices\":[],\"usage\":{\"prompt_tokens\":30,\"completion_tokens\":12}}''\n        self.send_response(200)\n        self.send_header(\"Content-Length\", str(len(body)))\n        self.end_headers()\n        self.wfile.write(body)\n\n    do_POST = do_GET\n\nHTTPServer((\"127.0.0.1\", int(os.environ[\"PORT\"])), Handler).serve_forever()\n"], "setup": null, "workdir": null, "upload": null, "env": {}, "secrets": ["MODEL_TOKEN"], "grace": "30s", "restart_time": "1m", "kind": "endpoint", "name": "chat", "models": [], "ready": "/", "ready_timeout": "20m", "drain_timeout": "2m", "replicas": {"min": 1, "max": 1}, "schedules": {}, "target_concurrency": 32, "max_concurrency": null, "scale_down_after": "5m", "max_queue": 1000, "queue_timeout": "5m", "settle_time": "3s"}, "inherited_env": {}, "revision": 4189343263123767178, "startup_ms": 93}, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]','[]',0,NULL,NULL,1798709322569,1,0,0,0,0,4189343263123767178,2,0,0,NULL,NULL,NULL,NULL,NULL,NULL,1,NULL,NULL);
INSERT INTO "workloads" VALUES('j-6fd455bda08f','done','llm','research','root','root','normal','','{"version": 1, "project": "llm", "priority": null, "guarantee": null, "gpus": "2", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "sleep 1", "setup": null, "workdir": null, "upload": null, "env": {"NOTE": "gr\u00f6\u00dfe"}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "done", "nodes": 1, "on_eviction": "requeue", "time_limit": "1h", "progress_timeout": null, "idle_timeout": null, "retries": 0, "ray": false, "array": null, "max_parallel": null, "after": [], "after_any": []}','{}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]','[]',0,NULL,NULL,1798709323402,1,0,0,0,0,1,1,0,0,NULL,NULL,'succeeded',NULL,NULL,NULL,NULL,1798709324441,0);
INSERT INTO "workloads" VALUES('j-af2c2ca659fb','failed','llm','research','root','root','normal','exited with status 3','{"version": 1, "project": "llm", "priority": null, "guarantee": null, "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "exit 3", "setup": null, "workdir": null, "upload": null, "env": {}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "failed", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "idle_timeout": null, "retries": 1, "ray": false, "array": null, "max_parallel": null, "after": [], "after_any": []}','{}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]','[]',0,NULL,NULL,1798709323416,2,2,0,2,1798709324546,1,1,0,0,NULL,NULL,'failed','exit_status','exited with status 3',NULL,NULL,1798709323518,3);
INSERT INTO "workloads" VALUES('j-38a5778bb609','sweep','llm','research','root','root','normal','','{"version": 1, "project": "llm", "priority": null, "guarantee": null, "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "true", "setup": null, "workdir": null, "upload": null, "env": {}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "sweep", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "idle_timeout": null, "retries": 0, "ray": false, "array": "0-1", "max_parallel": null, "after": [], "after_any": []}','{}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]','[]',2,NULL,NULL,1798709323435,1,0,0,0,0,1,1,0,0,NULL,NULL,'succeeded',NULL,NULL,NULL,NULL,1798709323519,0);
INSERT INTO "workloads" VALUES('j-38a5778bb609t00000','sweep+0','llm','research','root','root','normal','','{"version": 1, "project": "llm", "priority": null, "guarantee": null, "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "true", "setup": null, "workdir": null, "upload": null, "env": {}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "sweep", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "idle_timeout": null, "retries": 0, "ray": false, "array": "0-1", "max_parallel": null, "after": [], "after_any": []}','{"GPUPOOL_ARRAY_ID": "j-38a5778bb609", "GPUPOOL_ARRAY_INDEX": "0", "GPUPOOL_ARRAY_SIZE": "2"}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]','[]',0,'j-38a5778bb609',NULL,1798709323435,1,0,0,0,0,1,1,0,0,NULL,NULL,'succeeded',NULL,NULL,NULL,NULL,1798709323483,0);
INSERT INTO "workloads" VALUES('j-38a5778bb609t00001','sweep+1','llm','research','root','root','normal','','{"version": 1, "project": "llm", "priority": null, "guarantee": null, "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "true", "setup": null, "workdir": null, "upload": null, "env": {}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "sweep", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "idle_timeout": null, "retries": 0, "ray": false, "array": "0-1", "max_parallel": null, "after": [], "after_any": []}','{"GPUPOOL_ARRAY_ID": "j-38a5778bb609", "GPUPOOL_ARRAY_INDEX": "1", "GPUPOOL_ARRAY_SIZE": "2"}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]','[]',0,'j-38a5778bb609',NULL,1798709323435,1,0,0,0,0,1,1,0,0,NULL,NULL,'succeeded',NULL,NULL,NULL,NULL,1798709323498,0);
INSERT INTO "workloads" VALUES('j-91f321f854da','victim','llm','research','root','root','low','','{"version": 1, "project": "llm", "priority": "low", "guarantee": null, "gpus": "4", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "sleep 3600", "setup": null, "workdir": null, "upload": null, "env": {}, "secrets": [], "grace": "1s", "restart_time": "1m", "kind": "job", "name": "victim", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "idle_timeout": null, "retries": 0, "ray": false, "array": null, "max_parallel": null, "after": [], "after_any": []}','{}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]','[]',0,NULL,NULL,1798709324597,2,0,1,0,0,1,1,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workloads" VALUES('j-fda2456ec4e2','urgent','llm','research','root','root','high','','{"version": 1, "project": "llm", "priority": "high", "guarantee": null, "gpus": "4", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "sleep 1", "setup": null, "workdir": null, "upload": null, "env": {}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "urgent", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "idle_timeout": null, "retries": 0, "ray": false, "array": null, "max_parallel": null, "after": [], "after_any": []}','{}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','[]','[]','[]','[]',0,NULL,NULL,1798709324644,1,0,0,0,0,1,1,0,0,NULL,NULL,'succeeded',NULL,NULL,NULL,NULL,1798709325702,0);
INSERT INTO "workloads" VALUES('j-08560cc86995','later','llm','research','root','root','normal','','{"version": 1, "project": "llm", "priority": null, "guarantee": null, "gpus": "1", "cpus": null, "memory": null, "image": null, "mounts": [], "command": "true", "setup": null, "workdir": null, "upload": null, "env": {}, "secrets": [], "grace": "30s", "restart_time": "1m", "kind": "job", "name": "later", "nodes": 1, "on_eviction": "requeue", "time_limit": null, "progress_timeout": null, "idle_timeout": null, "retries": 0, "ray": false, "array": null, "max_parallel": null, "after": ["victim"], "after_any": []}','{}','[]','[]','{"good": null, "earlier": null, "guaranteed": 0, "failure": "", "failed_attempt": null}','["j-91f321f854da"]','[]','[]','["j-91f321f854da"]',0,NULL,NULL,1798709325778,0,0,0,0,0,1,1,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE INDEX workloads_by_name ON workloads (name, submitted_ms);
CREATE INDEX workloads_by_end ON workloads (ended_ms, id, project, user, final_state, name);
CREATE INDEX runs_by_workload ON runs (workload_id, attempt);
CREATE INDEX runs_by_end ON runs (ended_ms);
CREATE INDEX tickets_by_engine_id ON tickets (engine_id);
CREATE INDEX tickets_by_close ON tickets (closed_ms);
CREATE INDEX observations_by_subject ON observations (subject);
CREATE INDEX spans_by_end ON spans (end_ms, start_ms);
CREATE INDEX spans_by_start ON spans (start_ms);
CREATE INDEX pages_by_end ON pages (end_ms);
CREATE INDEX activity_by_end ON activity (end_ms, start_ms);
CREATE INDEX activity_by_grain ON activity (is_daily, start_ms);
CREATE INDEX events_by_subject ON events (subject);
CREATE INDEX events_by_workload ON events (workload_id);
CREATE INDEX events_by_kind ON events (kind);
COMMIT;
