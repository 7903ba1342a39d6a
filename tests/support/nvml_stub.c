/* A stand-in for libnvidia-ml.so.1. nvml_stub.py describes it, and writes the file that drives it.
 *
 * The file that NVML_STUB_SCENARIO names is read again whenever it has been replaced. Its first line is
 *     INIT_ERROR HANGS CALL_COST_US
 * and each later one is a GPU, in NVML's order, with the fields of `load`. A value of -1 is "not supported".
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NO_PERMISSION = 4, INSUFFICIENT_SIZE = 7 };
enum { UNKNOWN = 999, MAX_GPUS = 16, MAX_PROCESSES = 128, GPM_SM_ACTIVITY = 2, RESERVED_MIB = 512 };
enum { NVLINKS = 18, RECOVERY_ACTION = 230, LINK_REPLAYS = 161, LINK_CRC_ERRORS = 163, BIG_TYPE = 3 };

typedef unsigned long long Big;
typedef struct {
    int error, bus, minor, mig, memory_gib, utilization, sm_activity, temperature, process_count;
    long long used_mib, power_mw, energy_mj, process_mib[MAX_PROCESSES];
    unsigned pids[MAX_PROCESSES];
    double energy_at_s;
    int remap_pending, remap_failed, sram_worn, clock_events, nvlinks, fabric_state, pcie_lanes, recovery_action;
    int uncorrected_errors, corrected_errors, pcie_replays, nvlink_replays;
    char uuid[80], name[96];
} Gpu;
typedef struct { char legacy_id[16]; unsigned domain, bus, device, device_id, subsystem_id; char id[32]; } Pci;
typedef struct { Big total, free, used; } Memory;
typedef struct { unsigned version; Big total, reserved, free, used; } MemoryV2;
typedef struct { unsigned gpu, memory; } Rates;
typedef struct { unsigned version, sensor; int degrees; } Temperature;
typedef struct { unsigned pid; Big memory; unsigned gpu_instance, compute_instance; } Process;
typedef struct { unsigned version; Big counters[11]; unsigned is_past_threshold; } SramErrors;
typedef struct { unsigned version; char cluster[16]; int status; unsigned clique; char state; } Fabric;
typedef struct { unsigned id, scope; long long at_us, latency_us; int type, error; Big value; } Field;
typedef struct { unsigned version, is_supported; } GpmSupport;
typedef struct { double at_s; int sm_activity; } GpmSample;
typedef struct { unsigned id; int error; double value; char *names[3]; } GpmMetric;
typedef struct { unsigned version, count; GpmSample *first, *second; GpmMetric metrics[]; } GpmQuery;

static Gpu gpus[MAX_GPUS];
static unsigned count;
static int init_error = UNKNOWN, hangs, call_cost_us;
static struct stat loaded;

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static void load(void) {
    const char *path = getenv("NVML_STUB_SCENARIO");
    struct stat now;
    if (!path || stat(path, &now)) return;
    if (now.st_ino == loaded.st_ino && now.st_mtim.tv_nsec == loaded.st_mtim.tv_nsec) return;
    FILE *file = fopen(path, "r");
    if (!file) return;
    loaded = now;
    if (fscanf(file, "%d %d %d", &init_error, &hangs, &call_cost_us) != 3) abort();
    for (count = 0; count < MAX_GPUS; count++) {
        Gpu *g = &gpus[count];
        if (fscanf(file, "%d %d %d %d %d %d %d %d %lld %lld %lld %lf %d", &g->error, &g->bus, &g->minor, &g->mig,
                   &g->memory_gib, &g->utilization, &g->sm_activity, &g->temperature, &g->used_mib, &g->power_mw,
                   &g->energy_mj, &g->energy_at_s, &g->process_count) != 13)
            break;
        for (int i = 0; i < g->process_count; i++)
            if (i == MAX_PROCESSES || fscanf(file, "%u %lld", &g->pids[i], &g->process_mib[i]) != 2) abort();
        if (fscanf(file, "%d %d %d %d %d %d %d %d", &g->remap_pending, &g->remap_failed, &g->sram_worn,
                   &g->clock_events, &g->nvlinks, &g->fabric_state, &g->pcie_lanes, &g->recovery_action) != 8)
            abort();
        if (fscanf(file, "%d %d %d %d", &g->uncorrected_errors, &g->corrected_errors, &g->pcie_replays,
                   &g->nvlink_replays) != 4)
            abort();
        if (fscanf(file, "%79s %95[^\n]", g->uuid, g->name) != 2) abort();
    }
    fclose(file);
}

static void enter(void) {
    for (load(); hangs; load()) usleep(20000);
    if (!call_cost_us) return;
    double until_s = seconds(CLOCK_THREAD_CPUTIME_ID) + call_cost_us / 1e6;
    while (seconds(CLOCK_THREAD_CPUTIME_ID) < until_s) continue;
}

/* How every call about one GPU begins. */
#define NEED(is_supported) enter(); if (gpu->error) return gpu->error; if (!(is_supported)) return NOT_SUPPORTED

int nvmlInitWithFlags(unsigned flags) { enter(); return init_error; }
int nvmlShutdown(void) { return SUCCESS; }
const char *nvmlErrorString(int code) { return "stub error"; }
int nvmlDeviceGetCount_v2(unsigned *out) { enter(); *out = count; return SUCCESS; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu **out) {
    enter();
    *out = &gpus[index];
    return index < count ? gpus[index].error : INVALID_ARGUMENT;
}

int nvmlDeviceGetUUID(Gpu *gpu, char *out, unsigned size) { NEED(1); snprintf(out, size, "%s", gpu->uuid); return 0; }
int nvmlDeviceGetName(Gpu *gpu, char *out, unsigned size) { NEED(1); snprintf(out, size, "%s", gpu->name); return 0; }
int nvmlDeviceGetPciInfo_v3(Gpu *gpu, Pci *out) { NEED(1); *out = (Pci){.bus = gpu->bus}; return SUCCESS; }
int nvmlDeviceGetMinorNumber(Gpu *gpu, unsigned *out) { NEED(gpu->minor >= 0); *out = gpu->minor; return SUCCESS; }
int nvmlDeviceGetPowerUsage(Gpu *gpu, unsigned *out) { NEED(gpu->power_mw >= 0); *out = gpu->power_mw; return 0; }

int nvmlDeviceGetMigMode(Gpu *gpu, unsigned *current, unsigned *pending) {
    NEED(gpu->mig >= 0);
    *current = *pending = gpu->mig;
    return SUCCESS;
}

int nvmlDeviceGetUtilizationRates(Gpu *gpu, Rates *out) {
    NEED(gpu->utilization >= 0 && gpu->mig != 1);
    *out = (Rates){.gpu = gpu->utilization};
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(Gpu *gpu, Memory *out) {
    NEED(gpu->used_mib >= 0);
    if (gpu->mig == 1) return NO_PERMISSION;
    *out = (Memory){.total = (Big)gpu->memory_gib << 30, .used = (Big)(gpu->used_mib + RESERVED_MIB) << 20};
    return SUCCESS;
}

int nvmlDeviceGetTemperature(Gpu *gpu, unsigned sensor, unsigned *out) {
    NEED(gpu->temperature >= 0);
    *out = gpu->temperature;
    return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v2(Gpu *gpu, unsigned *room, Process *out) {
    NEED(gpu->process_count >= 0);
    if (gpu->mig == 1) return NO_PERMISSION;
    int fits = *room >= (unsigned)gpu->process_count;
    *room = gpu->process_count;
    if (!fits) return INSUFFICIENT_SIZE;
    for (int i = 0; i < gpu->process_count; i++)
        out[i] = (Process){gpu->pids[i], gpu->process_mib[i] < 0 ? ~0ULL : (Big)gpu->process_mib[i] << 20};
    return SUCCESS;
}

int nvmlDeviceGetRemappedRows(Gpu *gpu, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *failed) {
    NEED(gpu->remap_pending >= 0 && gpu->mig != 1);
    *corrected = *uncorrected = 0;
    *pending = gpu->remap_pending;
    *failed = gpu->remap_failed;
    return SUCCESS;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(Gpu *gpu, Big *out) { NEED(1); *out = gpu->clock_events; return SUCCESS; }
int nvmlDeviceGetCurrPcieLinkWidth(Gpu *gpu, unsigned *out) { NEED(1); *out = gpu->pcie_lanes; return SUCCESS; }

int nvmlDeviceGetPcieReplayCounter(Gpu *gpu, unsigned *out) {
    NEED(gpu->pcie_replays >= 0);
    *out = gpu->pcie_replays;
    return SUCCESS;
}

int nvmlDeviceGetTotalEccErrors(Gpu *gpu, int is_uncorrected, int is_lifetime, Big *out) {
    int errors = is_uncorrected ? gpu->uncorrected_errors : gpu->corrected_errors;
    NEED(errors >= 0);
    *out = errors;
    return SUCCESS;
}

int nvmlDeviceGetNvLinkState(Gpu *gpu, unsigned link, unsigned *out) {
    NEED(gpu->nvlinks >= 0);
    *out = link < (unsigned)gpu->nvlinks;
    return link < NVLINKS ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetFieldValues(Gpu *gpu, int count, Field *fields) {
    NEED(1);
    for (int i = 0; i < count; i++) {
        fields[i].error = fields[i].id == RECOVERY_ACTION && gpu->recovery_action >= 0 ? SUCCESS : NOT_SUPPORTED;
        fields[i].value = gpu->recovery_action;
        if (fields[i].id < LINK_REPLAYS || fields[i].id > LINK_CRC_ERRORS || gpu->nvlink_replays < 0) continue;
        fields[i].error = SUCCESS;
        fields[i].type = BIG_TYPE;
        fields[i].value = fields[i].id == LINK_REPLAYS && !fields[i].scope ? gpu->nvlink_replays : 0;
    }
    return SUCCESS;
}

#ifndef OLD_DRIVER

int nvmlDeviceGetCurrentClocksEventReasons(Gpu *gpu, Big *out) { NEED(1); *out = gpu->clock_events; return SUCCESS; }
int nvmlDeviceGetGpuFabricInfoV(Gpu *gpu, Fabric *out) { NEED(1); out->state = gpu->fabric_state; return SUCCESS; }

int nvmlDeviceGetSramEccErrorStatus(Gpu *gpu, SramErrors *out) {
    NEED(gpu->sram_worn >= 0);
    out->is_past_threshold = gpu->sram_worn;
    return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Gpu *gpu, unsigned *room, Process *out) {
    return nvmlDeviceGetComputeRunningProcesses_v2(gpu, room, out);
}

int nvmlDeviceGetMemoryInfo_v2(Gpu *gpu, MemoryV2 *out) {
    NEED(gpu->used_mib >= 0);
    if (gpu->mig == 1) return NO_PERMISSION;
    out->total = (Big)gpu->memory_gib << 30;
    out->reserved = (Big)RESERVED_MIB << 20;
    out->used = (Big)gpu->used_mib << 20;
    return SUCCESS;
}

int nvmlDeviceGetTemperatureV(Gpu *gpu, Temperature *out) {
    NEED(gpu->temperature >= 0);
    out->degrees = gpu->temperature;
    return SUCCESS;
}

int nvmlDeviceGetTotalEnergyConsumption(Gpu *gpu, Big *out) {
    NEED(gpu->energy_mj >= 0);
    *out = gpu->energy_mj + (gpu->power_mw < 0 ? 0 : gpu->power_mw * (seconds(CLOCK_REALTIME) - gpu->energy_at_s));
    return SUCCESS;
}

int nvmlGpmQueryDeviceSupport(Gpu *gpu, GpmSupport *out) { NEED(1); out->is_supported = gpu->sm_activity >= 0; return 0; }
int nvmlGpmSampleAlloc(GpmSample **out) { *out = calloc(1, sizeof **out); return SUCCESS; }
int nvmlGpmSampleFree(GpmSample *sample) { free(sample); return SUCCESS; }

int nvmlGpmSampleGet(Gpu *gpu, GpmSample *out) {
    NEED(gpu->sm_activity >= 0);
    *out = (GpmSample){seconds(CLOCK_MONOTONIC), gpu->sm_activity};
    return SUCCESS;
}

int nvmlGpmMetricsGet(GpmQuery *query) {
    if (query->version != 1 || !query->first->at_s || query->second->at_s - query->first->at_s < 0.1)
        return INVALID_ARGUMENT;
    for (unsigned i = 0; i < query->count; i++) {
        query->metrics[i].error = query->metrics[i].id == GPM_SM_ACTIVITY ? SUCCESS : NOT_SUPPORTED;
        query->metrics[i].value = query->second->sm_activity;
    }
    return SUCCESS;
}

#endif
