#!/usr/bin/env bash
# Runs a Windows Python under Wine, with the arguments that are given: scripts/wine.sh run.py pytest
# The first call makes that Python and a Wine prefix in build/wine, or in $AE2VID_WINE.
# Needs micromamba, and Debian's wine, wine64, gcc-mingw-w64-x86-64-win32, xvfb and xauth.
set -euo pipefail
root=${AE2VID_WINE:-$(dirname "$(realpath "$0")")/../build/wine}
mkdir -p "$root"
root=$(realpath "$root")

export WINEPREFIX=$root/prefix WINEDEBUG=${WINEDEBUG:--all}
# Wine's own runtimes lack functions that NumPy calls, and crash in PyTorch's exporter. So it gets those beside Python.
export WINEDLLOVERRIDES='ucrtbase,vcruntime140,vcruntime140_1,msvcp140=n,b;mscoree,mshtml='
export AE2VID_VENV=Z:$root/venv PIP_CONSTRAINT=Z:$root/constraints.txt
export NUMBA_CACHE_DIR=Z:$root/numba MYPY_CACHE_DIR=Z:$root/mypy # Linux's caches have the same names.
export KMP_AFFINITY=disabled # PyTorch's OpenMP aborts when it asks Wine 8 for the NUMA nodes.

if [ -z "${DISPLAY:-}" ]; then
    exec xvfb-run --auto-servernum --server-args='-screen 0 1366x768x24' "$0" "$@"
fi

build_library() {
    x86_64-w64-mingw32-gcc -shared -x c -o "$WINEPREFIX/drive_c/windows/system32/$1.dll" - -ladvapi32
}

if [ ! -e "$root/ready" ]; then
    [ -e "$root/python/python.exe" ] ||
        micromamba create --quiet --yes --platform win-64 -c conda-forge -p "$root/python" python=3.11 pip
    wine wineboot --init
    wine winecfg -v win10
    # Wine 8 lacks this library, from which extensions in Rust get their random numbers.
    build_library bcryptprimitives <<'C'
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(void *, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *data, SIZE_T size) { return SystemFunction036(data, size); }
C
    # And this one, which Qt asks for the accent colour. Each object is a table of methods: IInspectable's six, then its own.
    build_library windows.ui <<'C'
#include <windows.h>
static HRESULT query(void *self, void *id, void **out) { *out = self; return S_OK; }
static ULONG count(void *self) { return 1; }
static HRESULT colour(void *self, int kind, DWORD *out) { *out = 0xD77800FF; return S_OK; }
static void *settings_methods[] = {query, count, count, 0, 0, 0, colour}, *settings = settings_methods;
static HRESULT activate(void *self, void **out) { *out = &settings; return S_OK; }
static void *factory_methods[] = {query, count, count, 0, 0, 0, activate}, *factory = factory_methods;
__declspec(dllexport) HRESULT DllGetActivationFactory(void *name, void **out) { *out = &factory; return S_OK; }
C
    echo 'PySide6-Essentials==6.8.*' >"$root/constraints.txt" # Later ones need icuuc.dll, which Wine 8 lacks too.
    touch "$root/ready"
fi

# A Windows Python cannot start on standard streams that are Unix files, so it gets pipes.
true | wine "$root/python/python.exe" "$@" 2>&1 | cat
