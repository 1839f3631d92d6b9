"""The C headers, restated for ctypes. The tests compare every line of this with them."""

import ctypes
import os
from ctypes import CFUNCTYPE, POINTER
from ctypes import c_bool as boolean
from ctypes import c_char_p as string
from ctypes import c_double as double
from ctypes import c_float as single
from ctypes import c_int as enum
from ctypes import c_int32 as int32
from ctypes import c_int64 as int64
from ctypes import c_size_t as size
from ctypes import c_uint64 as uint64
from ctypes import c_void_p as pointer
from typing import Any


class Status(ctypes.c_int):
    """Marks the functions whose result is a ks_status."""


def fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    """Fields as C declares them: a type, then names."""
    return [(name, kind) for kind, names in groups for name in names.split()]


# The fields of option structs that hold a path.
PATH_FIELDS = {
    "cache_dir",
    "log",
    "path",
    "read_only_cache_dir",
    "results",
    "source_path",
    "worker",
    "workload",
}


class Sized(ctypes.Structure):
    """An option struct, which starts with its size. It takes text as str, and None as a default."""

    _fields_ = fields((size, "struct_size"))

    def __init__(self, **values: Any) -> None:
        super().__init__(struct_size=ctypes.sizeof(self))
        kinds = {field[0]: field[1] for field in self._fields_}
        for name, value in values.items():
            if value is not None:
                convert = encode_path if name in PATH_FIELDS else encode
                setattr(self, name, convert(value) if kinds[name] is string else value)


def encode(text: object) -> bytes | None:
    """A C string from text, a path or a number."""
    if text is None:
        return None
    encoded = (
        os.fsencode(text)
        if isinstance(text, os.PathLike)
        else str(text).encode(errors="surrogateescape")
    )
    if b"\0" in encoded:
        raise ValueError(f"{text!r} holds a NUL")
    return encoded


def encode_path(path: object) -> bytes | None:
    """As encode(), with ~ for the home folder, which a shell would have expanded."""
    encoded = encode(path)
    return encoded and os.path.expanduser(encoded)


def decode(text: bytes) -> str:
    return text.decode(errors="replace")


ks_log_fn = CFUNCTYPE(None, pointer, enum, string)
ks_progress_fn = CFUNCTYPE(boolean, pointer, pointer, pointer)
ks_study_progress_fn = CFUNCTYPE(boolean, pointer, size, size, string)
ks_observer_fn = CFUNCTYPE(enum, pointer, pointer)
ks_restriction_fn = CFUNCTYPE(boolean, pointer, pointer, pointer)
ks_verify_fn = CFUNCTYPE(boolean, pointer, pointer, pointer, POINTER(pointer), POINTER(pointer))
ks_generate_fn = CFUNCTYPE(enum, pointer, pointer, pointer, pointer)
ks_measure_fn = CFUNCTYPE(enum, pointer, pointer, POINTER(double))


class ks_value(ctypes.Structure):
    _fields_ = fields((enum, "type"), (int64, "integer"), (double, "real"), (string, "string"))


class ks_device_info(ctypes.Structure):
    _fields_ = fields(
        (string, "name"),
        (int32, "ordinal capability sm_count threads_per_sm clock_mhz driver_version"),
        (int64, "shared_bytes_per_block shared_bytes_per_sm l2_bytes"),
        (double, "memory_bytes_per_second"),
        (boolean, "allows_cublaslt"),
    )


class ks_parameter(ctypes.Structure):
    _fields_ = fields((string, "name"), (POINTER(ks_value), "values"), (size, "value_count"))


class ks_collector_options(Sized):
    _fields_ = fields(
        (int64, "samples compile_threads"),
        (string, "cache_dir read_only_cache_dir"),
        (int64, "cache_limit_bytes"),
        (string, "counters objective worker"),
        (double, "time_limit_seconds"),
        (boolean, "maximize warm_cache energy isolate"),
        (string, "timing"),
        (boolean, "cublaslt"),
    )


class ks_observer(Sized):
    _fields_ = fields((ks_observer_fn, "before after"), (pointer, "user"))


class ks_results_options(Sized):
    _fields_ = fields(
        (string, "path"),
        (POINTER(string), "read_only"),
        (size, "read_only_count"),
        (pointer, "buffer"),
        (size, "buffer_size"),
        (boolean, "without_shipped"),
    )


class ks_import_options(Sized):
    _fields_ = fields((string, "family gpu problem objective"), (boolean, "maximize"))


class ks_export_options(Sized):
    _fields_ = fields((string, "family gpu problem"), (enum, "format"))


class ks_diff_options(Sized):
    _fields_ = fields((double, "noise"), (enum, "format"))


class ks_choice_info(ctypes.Structure):
    _fields_ = fields(
        (pointer, "config"),
        (size, "workspace_bytes"),
        (pointer, "record_problem"),
        (string, "record_gpu record_source record_method"),
        (double, "record_time_us"),
        (string, "stale"),
        (enum, "origin"),
    )


class ks_selector_options(Sized):
    _fields_ = fields((boolean, "without_model without_prior"), (uint64, "without_signals"))


class ks_budget(Sized):
    _fields_ = fields((int64, "benchmarks profiles compiles"), (double, "seconds"))


class ks_run_info(ctypes.Structure):
    _fields_ = fields(
        (int64, "benchmarks profiles compiles"),
        (double, "seconds"),
        (int64, "failures resumed"),
        (double, "progress"),
        (string, "counters_note"),
        (enum, "stop"),
        (string, "objective"),
        (boolean, "maximize"),
    )


class ks_tune_options(Sized):
    _fields_ = fields(
        (POINTER(pointer), "problems"),
        (size, "problem_count"),
        (POINTER(double), "weights"),
        (pointer, "selector baseline"),
        (POINTER(ks_budget), "budget"),
        (uint64, "seed"),
        (pointer, "results"),
        (string, "log"),
        (ks_progress_fn, "progress"),
        (pointer, "user"),
        (boolean, "refresh"),
    )


class ks_context_options(Sized):
    _fields_ = fields(
        (string, "results"),
        (pointer, "store device"),
        (string, "cache_dir read_only_cache_dir"),
        (int64, "cache_limit_bytes"),
        (POINTER(ks_budget), "miss_budget"),
        (enum, "miss"),
        (int64, "cublaslt"),
    )


class ks_prepare_options(Sized):
    _fields_ = fields((string, "size"), (int64, "first last step"), (size, "workspace_bytes"))


class ks_context_stats(Sized):
    _fields_ = fields(
        (int64, "compiles disk_cache_hits kernels_loaded inexact_problems substitute_launches"),
    )


class ks_plan_options(Sized):
    _fields_ = fields((pointer, "config"), (size, "workspace_bytes"))


class ks_kernel_options(Sized):
    _fields_ = fields(
        (string, "source source_path entry"),
        (POINTER(string), "compiler_options"),
        (size, "compiler_option_count"),
        (POINTER(string), "include_dirs"),
        (size, "include_dir_count"),
        (string * 3, "block grid grid_divisor"),
        (string, "shared_bytes"),
    )


class ks_kernel_instance(ctypes.Structure):
    _fields_ = fields((string, "source entry"), (int64 * 3, "block grid"), (int64, "shared_bytes"))


class ks_argument(Sized):
    _fields_ = fields(
        (string, "name"),
        (enum, "kind dtype"),
        (string, "count value"),
        (pointer, "data"),
        (size, "data_count"),
        (pointer, "expected"),
        (size, "expected_count"),
        (string, "expected_value fields"),
    )


class ks_check_options(Sized):
    _fields_ = fields(
        (double, "absolute relative"),
        (string, "reference"),
        (ks_verify_fn, "verify"),
        (pointer, "user"),
        (POINTER(ks_kernel_options), "kernel"),
        (string, "depends_on"),
        (boolean, "waived"),
    )


class ks_scales(ctypes.Structure):
    _fields_ = fields(
        (pointer, "data"), (enum, "scaling"), (int64, "stride k_stride batch_stride outer_stride")
    )


class ks_gemm_args(Sized):
    _fields_ = fields(
        (single, "alpha beta"),
        (int64, "m n k"),
        (enum, "dtype layout"),
        (pointer, "a b c bias d"),
        (int64, "lda ldb ldc ldd batch stride_a stride_b stride_c stride_d"),
        (pointer, "workspace"),
        (size, "workspace_bytes"),
        (enum, "activation"),
        (boolean, "tf32 batch_invariant"),
        (pointer, "up up_bias up_scales"),
        (ks_scales, "a_scales b_scales"),
        (pointer, "alpha_on_gpu beta_on_gpu"),
        (int64, "outer_batch outer_stride_a outer_stride_b outer_stride_c outer_stride_d"),
        (enum, "b_dtype out_dtype"),
        (boolean, "bias_per_row c_is_one_row fast_accumulate"),
    )


class ks_grouped_gemm_args(Sized):
    _fields_ = fields(
        (int64, "groups rows n k"),
        (enum, "dtype b_dtype out_dtype layout"),
        (pointer, "ends a b up d"),
        (int64, "lda ldb ldd stride_b"),
        (ks_scales, "a_scales b_scales"),
        (pointer, "up_scales"),
        (enum, "activation"),
        (boolean, "fast_accumulate"),
    )


class ks_layernorm_args(Sized):
    _fields_ = fields(
        (single, "epsilon"),
        (enum, "dtype"),
        (int64, "rows cols"),
        (pointer, "x y scale bias mean rstd residual sum"),
        (int64, "x_stride y_stride residual_stride sum_stride"),
        (boolean, "rms batch_invariant"),
        (int64, "group_rows x_group_stride y_group_stride residual_group_stride sum_group_stride"),
        (enum, "weight_dtype out_dtype"),
        (pointer, "out_scale"),
        (int64, "out_scale_stride out_scale_block_stride out_scale_group_stride"),
        (enum, "out_scaling"),
        (boolean, "quantize_only"),
    )


class ks_layernorm_backward_args(Sized):
    _fields_ = fields(
        (enum, "dtype weight_dtype"),
        (int64, "rows cols"),
        (pointer, "dy x weight mean rstd dresidual dx dweight dbias"),
        (int64, "dy_stride x_stride dresidual_stride dx_stride group_rows"),
        (int64, "dy_group_stride x_group_stride dresidual_group_stride dx_group_stride"),
        (pointer, "workspace"),
        (size, "workspace_bytes"),
        (boolean, "rms"),
    )


class ks_experiment_options(Sized):
    _fields_ = fields(
        (pointer, "device"),
        (string, "worker"),
        (int64, "shard shard_count"),
        (ks_study_progress_fn, "progress"),
        (pointer, "user"),
    )


class ks_revision_options(Sized):
    _fields_ = fields(
        (string, "workload"),
        (pointer, "results device collector"),
        (ks_study_progress_fn, "progress"),
        (pointer, "user"),
        (enum, "format"),
    )


# By name: the result, then the parameters. Handles and whatever is passed by address are pointers.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "ks_version": (string,),
    "ks_status_name": (string, enum),
    "ks_last_error": (string,),
    "ks_set_log": (None, enum, pointer, pointer),
    "ks_dtype_name": (string, enum),
    "ks_text_release": (None, pointer),
    "ks_device_open": (Status, int32, pointer),
    "ks_device_from_name": (Status, string, pointer),
    "ks_device_allow_cublaslt": (Status, pointer, pointer),
    "ks_device_host": (Status, pointer),
    "ks_device_get_info": (POINTER(ks_device_info), pointer),
    "ks_device_release": (None, pointer),
    "ks_family_builtin": (Status, string, pointer),
    "ks_family_name": (string, pointer),
    "ks_family_parameter_count": (size, pointer),
    "ks_family_parameter": (POINTER(ks_parameter), pointer, size),
    "ks_family_release": (None, pointer),
    "ks_problem_parse": (Status, pointer, string, pointer),
    "ks_problem_copy": (Status, pointer, pointer),
    "ks_problem_family": (pointer, pointer),
    "ks_problem_size": (int64, pointer, string),
    "ks_problem_trait": (string, pointer, string),
    "ks_problem_text": (Status, pointer, pointer),
    "ks_problem_release": (None, pointer),
    "ks_config_default": (Status, pointer, pointer, pointer),
    "ks_config_parse": (Status, pointer, string, pointer, pointer),
    "ks_config_copy": (Status, pointer, pointer),
    "ks_config_family": (pointer, pointer),
    "ks_config_value": (POINTER(ks_value), pointer, string),
    "ks_config_id": (uint64, pointer),
    "ks_config_text": (Status, pointer, pointer),
    "ks_config_check": (Status, pointer, pointer, pointer),
    "ks_config_release": (None, pointer),
    "ks_space_create": (Status, pointer, pointer, pointer),
    "ks_space_count": (size, pointer),
    "ks_space_config": (Status, pointer, size, pointer),
    "ks_space_find": (Status, pointer, pointer, pointer),
    "ks_space_release": (None, pointer),
    "ks_outcome_name": (string, enum),
    "ks_bottleneck_name": (string, enum),
    "ks_trial_problem": (pointer, pointer),
    "ks_trial_config": (pointer, pointer),
    "ks_trial_outcome": (enum, pointer),
    "ks_trial_failure": (string, pointer),
    "ks_trial_cause": (string, pointer),
    "ks_trial_reference": (enum, pointer),
    "ks_trial_reference_text": (string, pointer),
    "ks_reference_name": (string, enum),
    "ks_trial_sample_count": (size, pointer),
    "ks_trial_sample_us": (double, pointer, size),
    "ks_trial_reason": (string, pointer),
    "ks_trial_time_us": (double, pointer),
    "ks_trial_spread": (double, pointer),
    "ks_trial_bottleneck": (enum, pointer),
    "ks_trial_advice": (string, pointer),
    "ks_trial_evidence": (string, pointer),
    "ks_trial_signal": (double, pointer, string),
    "ks_trial_signal_count": (size, pointer),
    "ks_trial_signal_name": (string, pointer, size),
    "ks_trial_set_signal": (Status, pointer, string, double),
    "ks_trial_release": (None, pointer),
    "ks_collector_create": (Status, pointer, pointer, pointer, pointer),
    "ks_collector_replay": (Status, string, pointer),
    "ks_collector_family": (pointer, pointer),
    "ks_collector_device": (pointer, pointer),
    "ks_collector_problem_count": (size, pointer),
    "ks_collector_problem": (pointer, pointer, size),
    "ks_collector_optimum_us": (double, pointer, pointer),
    "ks_collector_space": (Status, pointer, pointer, pointer),
    "ks_collector_observe": (Status, pointer, pointer),
    "ks_collector_compile": (Status, pointer, pointer, pointer, pointer),
    "ks_collector_benchmark": (Status, pointer, pointer, pointer, pointer),
    "ks_collector_profile": (Status, pointer, pointer, pointer, pointer),
    "ks_collector_race": (Status, pointer, pointer, pointer, size, pointer),
    "ks_worker_serve": (Status, int32),
    "ks_collector_release": (None, pointer),
    "ks_results_open": (Status, pointer, pointer),
    "ks_results_save": (Status, pointer),
    "ks_results_autosave": (Status, pointer),
    "ks_write_file": (Status, string, pointer, size),
    "ks_results_reload": (Status, pointer),
    "ks_results_merge": (Status, pointer, string),
    "ks_results_import": (Status, pointer, string, pointer),
    "ks_results_export": (Status, pointer, pointer, pointer),
    "ks_trial_log_export": (Status, string, pointer, pointer),
    "ks_results_diff": (Status, pointer, pointer, pointer, pointer, pointer),
    "ks_results_family": (Status, pointer, string, pointer),
    "ks_results_release": (None, pointer),
    "ks_origin_name": (string, enum),
    "ks_results_choose": (Status, pointer, pointer, pointer, size, pointer),
    "ks_choice_get_info": (POINTER(ks_choice_info), pointer),
    "ks_choice_release": (None, pointer),
    "ks_selector_create": (Status, pointer, pointer),
    "ks_selector_add_prior": (Status, pointer, string),
    "ks_selector_release": (None, pointer),
    "ks_baseline_create": (Status, string, pointer),
    "ks_baseline_release": (None, pointer),
    "ks_stop_name": (string, enum),
    "ks_tune": (Status, pointer, pointer, pointer),
    "ks_run_begin": (Status, pointer, pointer, pointer),
    "ks_run_ask": (Status, pointer, pointer, pointer),
    "ks_run_tell": (Status, pointer, enum, double),
    "ks_run_finish": (Status, pointer),
    "ks_run_cancel": (None, pointer),
    "ks_run_get_info": (POINTER(ks_run_info), pointer),
    "ks_run_problem_count": (size, pointer),
    "ks_run_best": (pointer, pointer, size),
    "ks_run_default": (pointer, pointer, size),
    "ks_run_trial_count": (size, pointer),
    "ks_run_trial": (pointer, pointer, size),
    "ks_run_summary": (Status, pointer, pointer),
    "ks_run_release": (None, pointer),
    "ks_workload_load": (Status, pointer, string, pointer),
    "ks_workload_count": (size, pointer),
    "ks_workload_problems": (POINTER(pointer), pointer),
    "ks_workload_weights": (POINTER(double), pointer),
    "ks_workload_class": (string, pointer, size),
    "ks_workload_release": (None, pointer),
    "ks_description_create": (Status, string, pointer),
    "ks_description_load": (Status, string, pointer),
    "ks_description_add_size": (Status, pointer, string, int64),
    "ks_description_add_parameter": (Status, pointer, string, pointer, size, pointer),
    "ks_description_add_restriction": (Status, pointer, string),
    "ks_description_set_restriction_callback": (Status, pointer, pointer, pointer),
    "ks_description_add_metric": (Status, pointer, string, string),
    "ks_description_set_objective": (Status, pointer, string, boolean),
    "ks_description_add_hint": (Status, pointer, enum, string, int32),
    "ks_description_set_kernel": (Status, pointer, pointer),
    "ks_description_set_generator": (Status, pointer, ks_generate_fn, pointer, string),
    "ks_description_add_argument": (Status, pointer, pointer),
    "ks_description_argument": (string, pointer, size, pointer, pointer),
    "ks_description_set_check": (Status, pointer, pointer),
    "ks_description_set_host_function": (Status, pointer, pointer, pointer, string),
    "ks_description_release": (None, pointer),
    "ks_family_create": (Status, pointer, pointer),
    "ks_context_create": (Status, pointer, pointer),
    "ks_context_device": (pointer, pointer),
    "ks_context_tune": (Status, pointer, pointer, pointer),
    "ks_context_prepare": (Status, pointer, pointer, pointer),
    "ks_context_wait": (Status, pointer),
    "ks_context_reload": (Status, pointer),
    "ks_context_export_misses": (Status, pointer, pointer, pointer),
    "ks_context_get_stats": (Status, pointer, pointer),
    "ks_context_release": (None, pointer),
    "ks_plan_create": (Status, pointer, pointer, pointer, pointer),
    "ks_plan_get_choice": (POINTER(ks_choice_info), pointer),
    "ks_plan_launch": (Status, pointer, pointer, size, pointer),
    "ks_plan_release": (None, pointer),
    "ks_gemm_args_init": (None, pointer, size),
    "ks_gemm": (Status, pointer, pointer, pointer),
    "ks_gemm_workspace": (Status, pointer, pointer, pointer),
    "ks_gemm_problem": (Status, pointer, pointer),
    "ks_plan_gemm": (Status, pointer, pointer, pointer),
    "ks_grouped_gemm": (Status, pointer, pointer, pointer),
    "ks_grouped_gemm_problem": (Status, pointer, pointer),
    "ks_plan_grouped_gemm": (Status, pointer, pointer, pointer),
    "ks_layernorm_args_init": (None, pointer, size),
    "ks_layernorm": (Status, pointer, pointer, pointer),
    "ks_layernorm_problem": (Status, pointer, pointer),
    "ks_plan_layernorm": (Status, pointer, pointer, pointer),
    "ks_layernorm_backward": (Status, pointer, pointer, pointer),
    "ks_layernorm_backward_workspace": (Status, pointer, pointer, pointer),
    "ks_layernorm_backward_problem": (Status, pointer, pointer),
    "ks_plan_layernorm_backward": (Status, pointer, pointer, pointer),
    "ks_experiment_load": (Status, string, pointer),
    "ks_experiment_release": (None, pointer),
    "ks_experiment_run": (Status, pointer, string, pointer),
    "ks_study_merge": (Status, string),
    "ks_study_summarize": (Status, string, enum, pointer),
    "ks_study_compare": (Status, pointer, size, enum, pointer),
    "ks_study_race_revisions": (Status, pointer, pointer, pointer, pointer, pointer),
}
