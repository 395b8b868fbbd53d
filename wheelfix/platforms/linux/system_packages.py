"""The system packages of libraries that wheels commonly lack. This is data."""

import os
import shutil
import sys
from collections.abc import Sequence

# Each manager's program, and its command.
_MANAGERS = {"apt-get": ("apt-get", "install"), "dnf": ("dnf", "install"), "apk": ("apk", "add")}

# For each library, its package in each of those.
PACKAGES = {
    "libGL.so.1": ("libgl1", "mesa-libGL", "mesa-gl"),
    "libEGL.so.1": ("libegl1", "mesa-libEGL", "mesa-egl"),
    "libGLU.so.1": ("libglu1-mesa", "mesa-libGLU", "glu"),
    "libOpenGL.so.0": ("libopengl0", "libglvnd-opengl", ""),
    "libOpenCL.so.1": ("ocl-icd-libopencl1", "ocl-icd", "opencl-icd-loader"),
    "libvulkan.so.1": ("libvulkan1", "vulkan-loader", "vulkan-loader"),
    "libICE.so.6": ("libice6", "libICE", "libice"),
    "libSM.so.6": ("libsm6", "libSM", "libsm"),
    "libX11.so.6": ("libx11-6", "libX11", "libx11"),
    "libX11-xcb.so.1": ("libx11-xcb1", "libX11-xcb", "libx11"),
    "libXext.so.6": ("libxext6", "libXext", "libxext"),
    "libXrender.so.1": ("libxrender1", "libXrender", "libxrender"),
    "libxcb.so.1": ("libxcb1", "libxcb", "libxcb"),
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor", "xcb-util-cursor"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm", "xcb-util-wm"),
    "libxcb-image.so.0": ("libxcb-image0", "xcb-util-image", "xcb-util-image"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms", "xcb-util-keysyms"),
    "libxcb-render-util.so.0": ("libxcb-render-util0", *["xcb-util-renderutil"] * 2),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb", "libxcb"),
    "libxcb-util.so.1": ("libxcb-util1", "xcb-util", "xcb-util"),
    "libxcb-xinerama.so.0": ("libxcb-xinerama0", "libxcb", "libxcb"),
    "libxcb-xkb.so.1": ("libxcb-xkb1", "libxcb", "libxcb"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon", "libxkbcommon"),
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11", "libxkbcommon-x11"),
    "libwayland-client.so.0": ("libwayland-client0", "libwayland-client", "wayland-libs-client"),
    "libwayland-cursor.so.0": ("libwayland-cursor0", "libwayland-cursor", "wayland-libs-cursor"),
    "libwayland-egl.so.1": ("libwayland-egl1", "libwayland-egl", "wayland-libs-egl"),
    "libva.so.2": ("libva2", "libva", "libva"),
    "libva-drm.so.2": ("libva-drm2", "libva", "libva"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig", "fontconfig"),
    "libfreetype.so.6": ("libfreetype6", "freetype", "freetype"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2", "glib"),
    "libgobject-2.0.so.0": ("libglib2.0-0", "glib2", "glib"),
    "libgthread-2.0.so.0": ("libglib2.0-0", "glib2", "glib"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs", "dbus-libs"),
    "libnss3.so": ("libnss3", "nss", "nss"),
    "libasound.so.2": ("libasound2", "alsa-lib", "alsa-lib"),
    "libpulse.so.0": ("libpulse0", "pulseaudio-libs", "libpulse"),
    "libportaudio.so.2": ("libportaudio2", "portaudio", "portaudio"),
    "libsndfile.so.1": ("libsndfile1", "libsndfile", "libsndfile"),
    "libatomic.so.1": ("libatomic1", "libatomic", "libatomic"),
    "libgcc_s.so.1": ("libgcc-s1", "libgcc", "libgcc"),
    "libgfortran.so.5": ("libgfortran5", "libgfortran", "libgfortran"),
    "libgomp.so.1": ("libgomp1", "libgomp", "libgomp"),
    "libstdc++.so.6": ("libstdc++6", "libstdc++", "libstdc++"),
    "libexpat.so.1": ("libexpat1", "expat", "libexpat"),
    "libz.so.1": ("zlib1g", "zlib", "zlib"),
    "libzstd.so.1": ("libzstd1", "libzstd", "zstd-libs"),
    "libgssapi_krb5.so.2": ("libgssapi-krb5-2", "krb5-libs", "krb5-libs"),
    "libibverbs.so.1": ("libibverbs1", "libibverbs", "rdma-core"),
    "libnuma.so.1": ("libnuma1", "numactl-libs", "numactl"),
    "libodbc.so.2": ("libodbc2", "unixODBC", "unixodbc"),
    "libpq.so.5": ("libpq5", "libpq", "libpq"),
    "libtbb.so.12": ("libtbb12", "tbb", "onetbb"),
    "libusb-1.0.so.0": ("libusb-1.0-0", "libusb1", "libusb"),
}  # fmt: skip


def install_command(filenames: Sequence[str]) -> tuple[str, ...]:
    """The command for this machine's manager. It is empty if none of the libraries is listed."""
    for column, (program, command) in enumerate(_MANAGERS.items()):
        packages = [PACKAGES[name][column] for name in filenames if name in PACKAGES]
        if any(packages) and shutil.which(program):
            sudo = () if sys.platform != "win32" and os.geteuid() == 0 else ("sudo",)
            return (*sudo, *command, *dict.fromkeys(filter(None, packages)))
    return ()
