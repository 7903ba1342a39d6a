/* A stand-in for libnvidia-ml.so.1, driven by the file that NVML_STUB_SCENARIO names.
 *
 * Its first line is "init CODE" or "hang". Each later one is a GPU, in NVML's order:
 *     ERROR PCI_BUS MINOR MIG MEMORY_GIB UUID NAME...
 * A MINOR or MIG of -1 is "not supported".
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, UNKNOWN = 999, MAX_GPUS = 16 };

typedef struct { int error, bus, minor, mig, memory_gib; char uuid[80], name[96]; } Gpu;
typedef struct { char legacy_id[16]; unsigned domain, bus, device, device_id, subsystem_id; char id[32]; } Pci;
typedef struct { unsigned long long total, free, used; } Memory;

static Gpu gpus[MAX_GPUS];
static unsigned count;

int nvmlInitWithFlags(unsigned flags) {
    FILE *scenario = fopen(getenv("NVML_STUB_SCENARIO"), "r");
    int code;
    if (!scenario) return UNKNOWN;
    if (fscanf(scenario, "init %d", &code) != 1)
        for (;;) pause();
    for (Gpu *gpu = gpus; count < MAX_GPUS; gpu++, count++)
        if (fscanf(scenario, "%d %d %d %d %d %79s %95[^\n]", &gpu->error, &gpu->bus, &gpu->minor, &gpu->mig,
                   &gpu->memory_gib, gpu->uuid, gpu->name) != 7)
            break;
    fclose(scenario);
    return code;
}

int nvmlShutdown(void) { return SUCCESS; }
const char *nvmlErrorString(int code) { return "stub error"; }
int nvmlDeviceGetCount_v2(unsigned *out) { *out = count; return SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu **out) { *out = &gpus[index]; return gpus[index].error; }
int nvmlDeviceGetUUID(Gpu *gpu, char *out, unsigned size) { snprintf(out, size, "%s", gpu->uuid); return SUCCESS; }
int nvmlDeviceGetName(Gpu *gpu, char *out, unsigned size) { snprintf(out, size, "%s", gpu->name); return SUCCESS; }
int nvmlDeviceGetPciInfo_v3(Gpu *gpu, Pci *out) { *out = (Pci){.bus = gpu->bus}; return SUCCESS; }

int nvmlDeviceGetMinorNumber(Gpu *gpu, unsigned *out) {
    *out = gpu->minor;
    return gpu->minor < 0 ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetMigMode(Gpu *gpu, unsigned *current, unsigned *pending) {
    *current = *pending = gpu->mig;
    return gpu->mig < 0 ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetMemoryInfo(Gpu *gpu, Memory *out) {
    *out = (Memory){.total = (unsigned long long)gpu->memory_gib << 30};
    return SUCCESS;
}
