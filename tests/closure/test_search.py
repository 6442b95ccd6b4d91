"""Each search rule, with the real loader as the oracle."""

import random
import subprocess

import pytest

from cagework_core.rootfs import RootFS
from policy_svc.elf.closure import Missing, closure
from tests.closure.elf_files import AARCH64, GLIBC_LOADER, I386, MUSL_LOADER, NO_DEFAULT_PATHS, elf
from tests.closure.roots import PROGRAM, Root, fill, listed

LIBRARY = elf()


def test_default_directories_in_order(either):
    either.program("liba.so", "libb.so")
    either.add({"/lib/liba.so": LIBRARY, "/usr/lib/liba.so": LIBRARY, "/usr/lib/libb.so": LIBRARY})
    either.expect("/lib/liba.so", "/usr/lib/libb.so")


def test_missing_library_is_reported_with_who_needs_it(either):
    either.program("liba.so")
    either.add({"/lib/liba.so": elf("libgone.so"), "/opt/libgone.so": LIBRARY})
    either.expect("/lib/liba.so", missing=["libgone.so"])
    assert either.closure().missing == (Missing(b"libgone.so", b"/lib/liba.so"),)


def test_rpath_is_inherited(either):
    either.program("liba.so", rpath="/none:/opt")
    either.add({"/opt/liba.so": elf("libb.so"), "/opt/libb.so": LIBRARY, "/lib/libb.so": LIBRARY})
    either.expect("/opt/liba.so", "/opt/libb.so")


def test_runpath_is_inherited_only_by_musl(either):
    either.program("liba.so", runpath="/opt")
    either.add({"/opt/liba.so": elf("libb.so"), "/opt/libb.so": LIBRARY, "/lib/libb.so": LIBRARY})
    either.expect("/opt/liba.so", "/opt/libb.so" if either.loader == MUSL_LOADER else "/lib/libb.so")


def test_own_runpath_switches_inherited_rpath_off_for_one_generation(glibc):
    glibc.program("liba.so", rpath="/opt")
    glibc.add({"/opt/liba.so": elf("libb.so", runpath="/none"), "/opt/libb.so": LIBRARY})
    glibc.add({"/lib/libb.so": elf("libd.so"), "/opt/libd.so": LIBRARY, "/lib/libd.so": LIBRARY})
    glibc.expect("/opt/liba.so", "/lib/libb.so", "/opt/libd.so")


def test_runpath_voids_rpath_of_the_same_file(either):
    either.program("liba.so", rpath="/opt", runpath="/none")
    either.add({"/opt/liba.so": LIBRARY})
    either.expect(missing=["liba.so"])


@pytest.mark.parametrize("tag", ["rpath", "runpath"])
def test_place_of_ld_library_path(either, tag):
    either.program("liba.so", **{tag: "/opt"})
    either.add({"/opt/liba.so": LIBRARY, "/env/liba.so": LIBRARY})
    first = "/opt" if (either.loader, tag) == (GLIBC_LOADER, "rpath") else "/env"
    either.expect(f"{first}/liba.so", LD_LIBRARY_PATH="/env")


@pytest.mark.parametrize("origin", ["$ORIGIN", "${ORIGIN}"])
def test_a_librarys_origin_is_where_it_was_found_and_not_where_it_is(either, origin):
    either.program("liba.so", runpath=f"{origin}/../lib")
    either.add({"/app/lib/liba.so": "/real/liba.so.1", "/real/liba.so.1": elf("libb.so", runpath=f"{origin}/more")})
    either.add({"/app/lib/more/libb.so": LIBRARY, "/real/more/libb.so": LIBRARY})
    either.expect("/real/liba.so.1", "/app/lib/more/libb.so")
    assert either.closure().links == (b"/app/lib/liba.so",)


def test_a_programs_origin_is_where_it_is(tmp_path):
    program = elf("liba.so", interpreter=GLIBC_LOADER, runpath="$ORIGIN")
    fill(
        tmp_path, {"real/main": program, "link/main": "../real/main", "real/liba.so": LIBRARY, "link/liba.so": LIBRARY}
    )
    output = subprocess.check_output([tmp_path / "link/main"], env={"LD_TRACE_LOADED_OBJECTS": "1"}, text=True)
    found = {file.path.decode() for file in closure(RootFS(b"/"), [bytes(tmp_path / "link/main")]).files}
    assert f"{tmp_path}/real/liba.so" in found & set(listed(output)[0])
    assert f"{tmp_path}/link/liba.so" not in found


def test_lib_token_and_tokens_that_only_look_like_one(glibc):
    glibc.program("liba.so", "libb.so", runpath="/opt/$LIB:/opt/$LIBS")
    glibc.add({f"/opt/{name}/liba.so": LIBRARY for name in ("lib", "lib64", "lib/x86_64-linux-gnu")})
    glibc.add({"/opt/$LIBS/libb.so": LIBRARY})
    glibc.expect("/opt/lib/x86_64-linux-gnu/liba.so", "/opt/$LIBS/libb.so")


def test_system_directories_are_those_of_the_roots_own_loader(glibc):
    loader = glibc.path / GLIBC_LOADER[1:]
    loader.write_bytes(loader.read_bytes().replace(b"\0/usr/lib/\0", b"\0/own/lib/\0"))
    glibc.program("liba.so")
    glibc.add({"/usr/lib/liba.so": LIBRARY, "/own/lib/liba.so": LIBRARY})
    glibc.expect("/own/lib/liba.so")


def test_an_unknown_token_voids_musls_whole_list(musl):
    musl.program("liba.so", runpath="/opt:/$LIB")
    musl.add({"/opt/liba.so": LIBRARY})
    musl.expect(missing=["liba.so"])


def test_names_with_a_slash_are_not_searched_for(either):
    either.program("/opt/liba.so", "$ORIGIN/libb.so")
    either.add({"/opt/liba.so": LIBRARY, "/app/bin/libb.so": LIBRARY})
    if either.loader == GLIBC_LOADER:
        either.expect("/opt/liba.so", "/app/bin/libb.so")
    else:
        either.expect("/opt/liba.so", missing=["$ORIGIN/libb.so"])


def test_a_loaded_name_is_not_searched_for_again(either):
    either.program("liba.so", "libb.so")
    either.add(
        {"/lib/liba.so": elf("libb.so", runpath="/opt"), "/lib/libb.so": elf("liba.so"), "/opt/libb.so": LIBRARY}
    )
    either.expect("/lib/liba.so", "/lib/libb.so")


def test_only_glibc_knows_a_library_by_its_soname(either):
    either.program("liba.so", "libalias.so")
    either.add({"/lib/liba.so": elf(soname="libalias.so"), "/lib/libalias.so": LIBRARY})
    either.expect("/lib/liba.so", *(["/lib/libalias.so"] if either.loader == MUSL_LOADER else []))


@pytest.mark.parametrize("other", [elf(machine=AARCH64), elf(machine=I386, bits=32), elf(bits=32)[:100]])
def test_another_class_or_machine_is_passed_over(glibc, other):
    glibc.program("liba.so", runpath="/opt")
    glibc.add({"/opt/liba.so": other, "/lib/liba.so": LIBRARY})
    glibc.expect("/lib/liba.so")


def test_filters(glibc):
    glibc.program("liba.so")
    glibc.add({"/lib/liba.so": elf(filter="libb.so", auxiliary="libd.so"), "/lib/libb.so": LIBRARY})
    assert glibc.ours() == ({"/lib/liba.so", "/lib/libb.so"}, set())
    glibc.add({"/lib/libd.so": LIBRARY})
    glibc.expect("/lib/liba.so", "/lib/libb.so", "/lib/libd.so")


@pytest.mark.parametrize("layout", ["new", "compat", "old"])
def test_the_cache_comes_before_the_default_directories(glibc, layout):
    glibc.program("liba.so")
    glibc.add({"/etc/ld.so.conf": b"/i386\n/opt\n", "/i386/liba.so": elf(machine=I386, bits=32)})
    glibc.add({"/opt/liba.so": LIBRARY, "/lib/liba.so": LIBRARY})
    glibc.expect("/lib/liba.so")
    glibc.ldconfig("--format", layout)
    glibc.expect("/opt/liba.so")
    assert dict(glibc.closure().files)[b"/etc/ld.so.cache"] == f"read by {GLIBC_LOADER}"
    (glibc.path / "opt/liba.so").unlink()
    glibc.expect("/lib/liba.so")


def test_the_cache_is_left_out_if_the_search_never_reaches_it(glibc):
    glibc.program("liba.so", runpath="/opt")
    glibc.add({"/opt/liba.so": LIBRARY})
    glibc.ldconfig()
    assert [file.path.decode() for file in glibc.closure().files] == [PROGRAM, GLIBC_LOADER, "/opt/liba.so"]


def test_a_damaged_cache_is_ignored(glibc):
    glibc.program("liba.so")
    glibc.add({"/etc/ld.so.cache": b"glibc-ld.so.cache1.1" + b"\xff" * 99, "/lib/liba.so": LIBRARY})
    glibc.expect("/lib/liba.so")


def test_ld_so_conf_gives_what_ldconfig_will(glibc):
    glibc.program("liba.so", "libb.so")
    glibc.add({"/etc/ld.so.conf": b"# /two\r\ninclude\tconf.d/*.conf\n  /two/  # Last.\r\n"})
    glibc.add({"/etc/conf.d/b.conf": b"/two", "/etc/conf.d/a.conf": b"/one\n", "/etc/conf.d/.a.conf": b"/two"})
    glibc.add({"/one/liba.so": LIBRARY, "/two/liba.so": LIBRARY, "/two/libb.so": LIBRARY})
    before = glibc.ours()
    assert "once ldconfig has run" in dict(glibc.closure().files)[b"/one/liba.so"]
    glibc.ldconfig()
    assert before == glibc.real() == ({"/one/liba.so", "/two/libb.so"}, set())


def test_ld_so_conf_as_windows_saves_it(glibc):
    glibc.program("liba.so")
    glibc.add({"/etc/ld.so.conf": b"\xef\xbb\xbfinclude more \r\n", "/etc/more": b"/opt\r\n", "/opt/liba.so": LIBRARY})
    assert glibc.ours() == ({"/opt/liba.so"}, set())


def test_nodeflib_bars_the_default_directories_also_through_the_cache(glibc):
    glibc.program("liba.so", "libb.so", tags=[NO_DEFAULT_PATHS])
    glibc.add({"/etc/ld.so.conf": b"/opt", "/opt/liba.so": LIBRARY, "/lib/libb.so": LIBRARY})
    glibc.ldconfig()
    glibc.expect("/opt/liba.so", missing=["libb.so"])


@pytest.mark.parametrize("through_cache", [False, True])
@pytest.mark.parametrize("variant", ["glibc-hwcaps/x86-64-v2", "tls", "tls/x86_64"])
def test_variants_for_processors_are_included_and_named(glibc, variant, through_cache):
    glibc.program("liba.so")
    glibc.add({"/lib/liba.so": LIBRARY, f"/lib/{variant}/liba.so": elf("libb.so"), "/lib/libb.so": LIBRARY})
    glibc.add({"/usr/lib/liba.so": LIBRARY, "/lib/unrelated/liba.so": LIBRARY})
    if through_cache:
        glibc.ldconfig()
    assert glibc.real() == ({f"/lib/{variant}/liba.so", "/lib/libb.so"}, set())
    assert glibc.ours() == ({f"/lib/{variant}/liba.so", "/lib/libb.so", "/lib/liba.so"}, set())
    assert "if the processor suits" in dict(glibc.closure().files)[f"/lib/{variant}/liba.so".encode()]


def test_what_one_variant_loads_does_not_hide_what_another_loads(glibc):
    glibc.program("liba.so")
    glibc.add({"/lib/glibc-hwcaps/x86-64-v2/liba.so": elf("libb.so", runpath="/fast"), "/fast/libb.so": LIBRARY})
    glibc.add({"/lib/liba.so": elf("libb.so"), "/lib/libb.so": LIBRARY})
    modern, ancient = glibc.real()[0], glibc.real(GLIBC_TUNABLES="glibc.cpu.hwcaps=-SSE4_2")[0]
    assert not modern & ancient
    assert glibc.ours() == (modern | ancient, set())


def test_every_platform_is_a_named_variant(glibc):
    variants = {f"/opt/{platform}/liba.so" for platform in ("x86_64", "haswell", "xeon_phi")}
    glibc.program("liba.so", runpath="/opt/${PLATFORM}")
    glibc.add(dict.fromkeys([*variants, "/opt/aarch64/liba.so"], LIBRARY))
    assert set() < glibc.real()[0] < variants
    assert glibc.ours() == (variants, set())
    assert dict(glibc.closure().files)[b"/opt/haswell/liba.so"].endswith("if $PLATFORM is haswell")


def test_musls_path_file_replaces_the_default(musl):
    musl.program("liba.so", "libb.so", "libd.so")
    musl.add({"/one/liba.so": LIBRARY, "/three/libb.so": LIBRARY, "/usr/local/lib/libd.so": LIBRARY})
    musl.expect("/usr/local/lib/libd.so", missing=["liba.so", "libb.so"])
    musl.add({"/etc/ld-musl-x86_64.path": b"/one\n\n/two:/three\n"})
    musl.expect("/one/liba.so", "/three/libb.so", missing=["libd.so"])
    assert b"/etc/ld-musl-x86_64.path" in dict(musl.closure().files)


def test_a_moved_musl_reads_the_path_file_beside_it(musl):
    musl.add({"/opt/lib/loader": (musl.path / MUSL_LOADER[1:]).read_bytes()})
    musl.loader = "/opt/lib/loader"
    musl.program("liba.so")
    musl.add({"/opt/etc/ld-musl-x86_64.path": b"/one", "/one/liba.so": LIBRARY, "/lib/liba.so": LIBRARY})
    assert musl.real() == musl.ours() == ({"/one/liba.so"}, set())


def test_musl_passes_over_a_path_longer_than_its_buffer(musl):
    musl.program("liba.so", runpath="/." * 256 + "/opt")
    musl.add({"/opt/liba.so": LIBRARY, "/lib/liba.so": LIBRARY})
    musl.expect("/lib/liba.so")


def test_musl_answers_for_its_own_libraries(musl):
    musl.program("libc.so", "libc.musl-x86_64.so.1", "libm.so.6", "libpthread.so.0", "libmine.so")
    musl.add({"/lib/libc.so": LIBRARY, "/lib/libm.so.6": LIBRARY, "/lib/libmine.so": LIBRARY})
    musl.expect("/lib/libmine.so")


@pytest.mark.parametrize("loader", [GLIBC_LOADER, MUSL_LOADER])
def test_random_roots_agree_with_the_loader(tmp_path, loader):
    names = [f"lib{letter}.so" for letter in "vwxyz"]
    folders = ["/lib", "/usr/lib", "/one", "/two", "/one/sub", "/app/bin"]
    paths = [*folders, "$ORIGIN", "$ORIGIN/sub", "${ORIGIN}/../two", "/link", "/link/..", "/none", "/$LIB"]
    loaded = 0
    for seed in range(150):
        rng = random.Random(seed)

        def options(rng=rng):
            chosen = [tag for tag in ("rpath", "runpath") if rng.random() < 0.35]
            return {tag: ":".join(rng.sample(paths, rng.randint(1, 3))) for tag in chosen}

        root = Root(tmp_path / str(seed), loader)
        root.program(*rng.sample(names, 2), **options())
        root.add({"/link": "one/sub", "/etc/ld.so.conf": b"/two", "/real/.keep": b""})
        for name in names:
            for index, folder in enumerate(rng.sample(folders, rng.randint(1, 4))):
                soname = rng.choice([name, name, name, rng.choice(names)])
                library = elf(*rng.sample(names, rng.randint(0, 2)), soname=soname, **options())
                real = f"/real/{name}.{index}"
                root.add(
                    {f"{folder}/{name}": real, real: library} if rng.random() < 0.3 else {f"{folder}/{name}": library}
                )
        if loader == GLIBC_LOADER and rng.random() < 0.5:
            root.ldconfig()
        (root.path / "etc/ld.so.conf").unlink()
        env = {"LD_LIBRARY_PATH": rng.choice(folders)} if rng.random() < 0.2 else {}
        real = root.real(**env)
        assert root.ours(**env) == real, f"seed {seed}"
        loaded += len(real[0])
    assert loaded > 300
