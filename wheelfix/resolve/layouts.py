"""What is known about well-known wheels and libraries. This is data: a new layout is a new row."""

from typing import NamedTuple

from wheelfix import paths
from wheelfix.paths import SITE

# By folder: the library that importing that package loads into the global scope.
_LOADED_GLOBALLY = {
    f"{paths.SITE}/torch/lib": ("libtorch_global_deps.so", "libtorch_global_deps.dylib"),
}
_RUNTIMES = (
    "c", "c++", "c++abi", "dl", "gcc_s", "ld-*", "ld64", "m", "objc", "pthread", "rt", "stdc++",
    "System", "util",
)  # fmt: skip
_CUDA_FOLDER = f"{paths.SITE}/nvidia/"
# By the stem of a library: those of which it opens one, under a name that is otherwise its own.
_COMPANIONS = {
    "mkl_rt": ("mkl_core",),
    "mkl_core": ("mkl_def", "mkl_mc3", "mkl_avx2", "mkl_avx512"),
}


class Layout(NamedTuple):
    """A folder of a well-known wheel, and the libraries in it."""

    folder: str  # below site-packages
    libraries: tuple[str, ...]  # globs of names that can come from nowhere else
    # Globs of names that some builds have there. They count only where an rpath points there.
    sometimes: tuple[str, ...] = ()
    shared: bool = False  # several wheels fill this folder, so seeing one says nothing of the rest
    project: str = ""  # what to install to get it


def _before_cuda_13(package: str, *libraries: str) -> Layout:
    return Layout(f"nvidia/{package}/lib", libraries)


_FOLDERS = (
    Layout(
        "torch/lib",
        (
            "libc10.*", "libc10_*", "libtorch.*", "libtorch_cpu.*", "libtorch_cuda*",
            "libtorch_hip.*", "libtorch_xpu*", "libtorch_python.*", "libtorch_global_deps.*",
            "libtorch_nvshmem.*", "libcaffe2_nvrtc.*",
            "c10.dll", "c10_*.dll", "torch.dll", "torch_cpu.dll", "torch_cuda*.dll",
            "torch_hip.dll", "torch_xpu*.dll", "torch_python.dll", "caffe2_nvrtc.dll",
        ),
        sometimes=(
            "libshm.*", "libgomp*", "libomp.*", "libiomp5.*", "libamdhip64.*", "libhip*",
            "libroc*", "librccl.*", "libMIOpen.*", "libarm_compute*", "libopenblas*",
            "shm.dll", "libiomp5md.dll", "cudart64_*", "cublas*64_*", "cudnn*64_*", "cufft*64_*",
            "curand64_*", "cusolver*64_*", "cusparse64_*", "nvrtc*64_*", "nvjitlink_*",
        ),
        project="torch",
    ),
    Layout(
        "nvidia/cu13/lib",
        (
            "libcudart.so.13", "libcublas.so.13", "libcublasLt.so.13", "libnvrtc.so.13",
            "libnvJitLink.so.13", "libnvjpeg.so.13", "libcupti.so.13", "libnpp*.so.13",
            "libcufft.so.12", "libcufftw.so.12", "libcurand.so.10", "libcusolver.so.12",
            "libcusolverMg.so.12", "libcusparse.so.12", "libcufile.so.0",
        ),
        shared=True,
    ),
    _before_cuda_13("cuda_runtime", "libcudart.so.12", "libcudart.so.11.0"),
    _before_cuda_13("cublas", "libcublas.so.1[12]", "libcublasLt.so.1[12]"),
    _before_cuda_13("cuda_nvrtc", "libnvrtc.so.12", "libnvrtc.so.11.2"),
    _before_cuda_13("cuda_cupti", "libcupti.so.12", "libcupti.so.11.*"),
    _before_cuda_13("cufft", "libcufft.so.1[01]", "libcufftw.so.1[01]"),
    _before_cuda_13("cufile", "libcufile.so.0"),
    _before_cuda_13("curand", "libcurand.so.10"),
    _before_cuda_13("cusolver", "libcusolver.so.11", "libcusolverMg.so.11"),
    _before_cuda_13("cusparse", "libcusparse.so.1[12]"),
    _before_cuda_13("npp", "libnpp*.so.1[12]"),
    _before_cuda_13("nvjitlink", "libnvJitLink.so.12"),
    _before_cuda_13("nvjpeg", "libnvjpeg.so.1[12]"),
    _before_cuda_13("nvtx", "libnvToolsExt.so.1"),
    Layout("nvidia/cudnn/lib", ("libcudnn.so.[89]", "libcudnn_*.so.[89]")),
    Layout("nvidia/cusparselt/lib", ("libcusparseLt.so.0",)),
    Layout("nvidia/nccl/lib", ("libnccl.so.2",)),
    Layout("nvidia/nvshmem/lib", ("libnvshmem_host.so.3",)),
    Layout("cmeel.prefix/lib", (), sometimes=("lib*",), shared=True),
)  # fmt: skip
WELL_KNOWN = {f"{SITE}/{known.folder}": known for known in _FOLDERS}

# The requirements through which every user of a package gets NVIDIA's libraries.
CUDA_PROJECTS = ("nvidia-*", "cuda-toolkit")

# Programs in these folders are started by a command of the same name, which first adds a folder
# of libraries to the loader's search path. That code is another package's, so it cannot be read.
LAUNCHED_WITH = {f"{SITE}/cmeel.prefix/bin": f"{SITE}/cmeel.prefix/lib"}

# Plugins that native code opens only for hardware that a machine may lack, such as a GPU.
HARDWARE_PLUGINS = (
    f"{SITE}/torch/lib/libcaffe2_nvrtc.so",
    f"{SITE}/nvidia/*/libcufile_rdma.so*",
    "lib/libtbbbind*",  # for processors with several memory nodes or kinds of core
)

# Libraries that systems have, and that many wheels carry a build of for their own use.
OFTEN_VENDORED = (
    "avcodec", "avdevice", "avfilter", "avformat", "avutil", "bz2", "crypto", "curl", "dbus-1",
    "expat", "ffi", "fontconfig", "freetype", "gcrypt", "gfortran", "gmp", "gomp", "gpg-error",
    "harfbuzz", "hwloc", "iconv", "icu*", "intl", "iomp5", "jpeg", "lz4", "lzma", "mpfr", "mpi",
    "ncurses*", "numa", "omp", "openblas*", "pcre*", "png*", "postproc", "quadmath", "readline",
    "sndfile", "sox", "sqlite3", "ssl", "swresample", "swscale", "tbb*", "tiff", "tinfo*", "uuid",
    "wayland-*", "webp*", "X[a-z1]*", "xcb*", "xkbcommon*", "xml2", "z", "zstd",
)  # fmt: skip

# Libraries that users get from their system's package manager.
OFTEN_INSTALLED = (
    *OFTEN_VENDORED,
    "acl", "aio", "asound", "atk*", "atomic", "atspi", "attr", "audit", "avahi-*", "blas", "blkid",
    "brotli*", "c++", "c++abi", "cairo*", "cap", "cap-ng", "com_err", "crypt", "cups*", "drm*",
    "dw", "edit", "elf", "epoxy", "event*", "fabric", "fbclient", "fftw3*", "fribidi", "fuse*",
    "gbm", "gdk*", "gif", "gio-2", "glfw", "glib-2", "GLU", "glut", "gmodule-2", "gnutls",
    "gobject-2", "gssapi*", "gst*", "gthread-2", "gtk*", "ibverbs", "idn*", "input", "jack",
    "k5crypto", "keyutils", "krb5*", "lapack", "lber*", "lcms2", "ldap*", "ltdl", "magic",
    "mariadb", "mlx5", "mount", "mtdev", "mysqlclient", "nl-*", "nspr4", "nss3", "nssutil3",
    "odbc*", "ogg", "openal", "opus", "OSMesa", "pam", "pango*", "pcap", "pci*", "pcsclite",
    "pipewire-*", "pixman-1", "plc4", "plds4", "portaudio", "pq", "pulse*", "rdmacm", "sasl2",
    "SDL2*", "seccomp", "secret-1", "selinux", "smime3", "snappy", "speechd", "ssh*", "systemd",
    "tcl[0-9]*", "tirpc", "tk[0-9]*", "udev", "unwind*", "usb-*", "v4l*", "va", "va-*", "vdpau",
    "vorbis*", "xkbfile", "xshmfence", "xslt", "yaml-0",
)  # fmt: skip

# An rpath that leads to one of these beside the package is a relic of a build tree.
NEVER_PACKAGES = (
    "bin", "build", "deps", "dist", "external", "include", "install", "lib", "lib64", "libs", "out",
    "python", "src", "third_party", "_solib*",
)  # fmt: skip


def loaded_globally(folder: str) -> tuple[str, ...]:
    """The files in a sibling's folder whose symbols all can use, once it is imported."""
    return _LOADED_GLOBALLY.get(folder, ())


def is_runtime(filename: str) -> bool:
    """Whether the library is a part of the C or C++ runtime, which every machine has."""
    return paths.matches_any(paths.library_stem(filename), _RUNTIMES)


def is_c_library(filename: str) -> bool:
    """Whether the library is known to export no C++ names that others use."""
    return is_from_cuda(filename)


def is_from_cuda(filename: str) -> bool:
    """Whether the library is one of those that NVIDIA's wheels have."""
    for folder, layout in WELL_KNOWN.items():
        if folder.startswith(_CUDA_FOLDER) and paths.matches_any(filename, layout.libraries):
            return True
    return False


def companions_of(filename: str) -> list[str]:
    """The files of which this library has to find one at run time."""
    stem = paths.library_stem(filename)
    return [filename.replace(stem, companion, 1) for companion in _COMPANIONS.get(stem, ())]
