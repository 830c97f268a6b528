//! The calls that need no context: what CUDA and NVML say of the machine.

use super::Machine;
use super::process::{Arguments, Process, Refusal};
use cudarc::driver::sys::CUdevice_attribute::{self, *};

pub const FUNCTIONS: &str = "cuInit cuDriverGetVersion cuDeviceGetCount cuDeviceGet cuDeviceGetAttribute
    cuDeviceGetName cuDeviceGetPCIBusId cuDeviceGetUuid_v2 cuDeviceTotalMem_v2 nvmlInit_v2 nvmlShutdown
    nvmlDeviceGetHandleByPciBusId_v2 nvmlDeviceGetHandleByUUID nvmlDeviceGetComputeRunningProcesses_v3
    nvmlDeviceGetTemperature";

const ORDINARY: [(CUdevice_attribute, u32); 22] = [
    (CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 2),
    (CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 1 << 16),
    (CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 256),
    (CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 5_000_000),
    (CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32),
    (CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024),
    (CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 1024),
    (CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, 1024),
    (CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, 64),
    (CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, i32::MAX as u32),
    (CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 65535),
    (CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 65535),
    (CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 64 << 10),
    (CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 64 << 10),
    (CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 65536),
    (CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 1024),
    (CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, 16),
    (CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 1),
    (CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 1),
    (CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED, 1),
    (CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 1),
    (CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS, 1),
];

/// NVML's handles are the number of programs that use the whole card, and our MIG instance of it.
const CARD: u64 = 3;
const INSTANCE: u64 = 1;
const NVML_NOT_FOUND: Refusal = 6;
const NVML_INSUFFICIENT_SIZE: Refusal = 7;

impl Machine {
    fn attribute(&self, number: u32) -> u32 {
        let capability = [
            (CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, self.architecture / 10),
            (CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, self.architecture % 10),
        ];
        let mut all = self.attributes.iter().chain(&capability).chain(&ORDINARY);
        all.find(|(which, _)| *which as u32 == number).map_or(0, |(_, value)| *value)
    }

    pub(super) fn has(&self, which: CUdevice_attribute) -> bool {
        self.attribute(which as u32) != 0
    }

    pub(super) fn describe(&self, process: &Process, name: &str, [a, b, c, ..]: Arguments) -> Result<(), Refusal> {
        match name {
            "cuDriverGetVersion" => process.write(a, self.driver_version),
            "cuDeviceGetCount" => process.write(a, 1u32),
            "cuDeviceGet" => process.write(a, 0u32),
            "cuDeviceGetAttribute" => process.write(a, self.attribute(b as u32)),
            "cuDeviceGetName" => process.write_bytes(a, self.name.as_bytes()),
            "cuDeviceGetPCIBusId" => process.write_bytes(a, b"0000:01:00.0"),
            "cuDeviceGetUuid_v2" => process.write(a, [0xABu8; 16]),
            "cuDeviceTotalMem_v2" => process.write(a, self.memory),
            "nvmlDeviceGetHandleByPciBusId_v2" => process.write(b, CARD),
            "nvmlDeviceGetHandleByUUID" if process.text(a).starts_with("MIG-abab") => process.write(b, INSTANCE),
            "nvmlDeviceGetHandleByUUID" => return Err(NVML_NOT_FOUND),
            "nvmlDeviceGetTemperature" => process.write(c, 40u32),
            "nvmlDeviceGetComputeRunningProcesses_v3" => {
                process.write(b, a as u32);
                return Err(NVML_INSUFFICIENT_SIZE);
            }
            _ => {}
        }
        Ok(())
    }
}
