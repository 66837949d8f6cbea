"""`import waveport`. The folder has `scale`, `other` and `refused` for gfx1250, and the fat library `fat.so`."""

import multiprocessing
import pickle
import shutil
import threading
import time
import unittest
import zipfile
from pathlib import Path

import numpy as np
import waveport

CODE = Path("scale").read_bytes()


class Functions(unittest.TestCase):
    def assert_scales(self, code: bytes, stepping: str | None = None) -> None:
        source = np.arange(128, dtype=np.float32)
        source.flags.writeable = False
        matrix = np.zeros((128, 2), np.float32)
        args = [matrix[:, 1], source, np.float32(2.5), None]
        count = waveport.emulate(code, "scale", grid=2, block=(64, 1), args=args, stepping=stepping)
        np.testing.assert_array_equal(matrix, np.stack([0 * source, 2.5 * source], axis=1))
        self.assertGreater(count, 10)

    def test_a_file_is_inspected_by_path_or_contents_whatever_its_name(self) -> None:
        [found] = waveport.inspect(shutil.copy("scale", "--a é.hsaco"))
        self.assertEqual((found.target, found.kernels[0].name, found.kernels[0].wave_size), ("gfx1250", "scale", 32))
        self.assertEqual([it.size for it in found.kernels[0].args if not it.hidden], [8, 8, 4, 8])
        self.assertEqual(waveport.inspect(CODE)[0].kernels, found.kernels)

    def test_translations_and_rewrites_give_numpys_answer(self) -> None:
        translation, rewrite = waveport.translate(CODE, "MI300X"), waveport.rewrite(CODE, entry_trampolines=True)
        self.assertEqual((list(translation.modes), waveport.inspect(translation.code)[0].target), (["scale"], "gfx942"))
        self.assertNotEqual(rewrite.code, CODE)
        self.assert_scales(CODE)
        self.assert_scales(translation.code)
        self.assert_scales(rewrite.code, "a0")
        self.assertEqual([it.verdict for it in waveport.verify(CODE, translation.code)], ["same"])
        self.assertEqual([it.verdict for it in waveport.verify(CODE, Path("other"))], ["different"])
        self.assertEqual(waveport.verify("fat.so", "fat.so", from_="gfx1250", to="gfx942", seed=7)[0].verdict, "same")

    def test_a_refusal_carries_its_details(self) -> None:
        for attempt in (lambda: waveport.translate("refused", "gfx942"), lambda: waveport.rewrite("refused")):
            with self.assertRaises(waveport.Refused) as caught:
                attempt()
            [refusal] = pickle.loads(pickle.dumps(caught.exception)).refusals
            self.assertEqual((refusal.kernel, refusal.section), ("clustered", ".text"))
            self.assertEqual(refusal.instruction, "s_barrier_signal_isfirst -3")
            self.assertTrue(refusal.offset > 0 and refusal.reason and ".text" not in refusal.reason)
        rest = waveport.translate("refused", "gfx942", keep_going=True)
        self.assertEqual([it.kernel for it in rest.refusals], ["clustered"])
        self.assert_scales(rest.code)

    def test_bad_input_raises_and_leaves_the_arrays_alone(self) -> None:
        self.assertRaisesRegex(waveport.Error, "absent", waveport.inspect, "absent")
        self.assertRaisesRegex(ValueError, "gfx9999", waveport.translate, CODE, "gfx9999")
        ones, zeros, factor = np.ones(64, np.float32), np.zeros(64, np.float32), np.float32(2)
        for kind, text, grid, args in [
            (waveport.Error, "outside every buffer", 2, [zeros, ones, factor, None]),
            (TypeError, "give it a size", 1, [zeros, ones, 2.0, None]),
            (ValueError, "shares memory", 1, [zeros, zeros, factor, None]),
            (ValueError, "read-only", 1, [np.broadcast_to(zeros, 64), ones, factor, None]),
        ]:
            self.assertRaisesRegex(kind, text, waveport.emulate, CODE, "scale", grid=grid, block=64, args=args)
        self.assertFalse(zeros.any())

    def test_other_threads_run_meanwhile(self) -> None:
        worker, turns = threading.Thread(target=lambda: waveport.translate(CODE, "gfx950", cache=False)), 0
        worker.start()
        while worker.is_alive():
            time.sleep(0.0001)
            turns += 1
        self.assertGreater(turns, 3)

    def test_a_forked_child_can_translate_and_verify_after_its_parent_has(self) -> None:
        def work() -> None:
            code = waveport.translate("refused", "gfx942", keep_going=True, cache=False).code
            assert waveport.verify(CODE, code, kernels="scale")[0].verdict == "same"

        work()
        child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
        child.start()
        child.join(120)
        self.assertEqual(child.exitcode, 0)

    def test_an_artifact_and_a_wheel_are_split(self) -> None:
        Path("in/stage/lib").mkdir(parents=True)
        Path("in/artifact_manifest.txt").write_text("stage\n")
        shutil.copy("fat.so", "in/stage/lib")
        host, device = waveport.split("in", "out", "demo", gpu_targets=["gfx942"])
        self.assertEqual((host.name, device.name), ("demo_generic", "demo_gfx942"))
        expected = [it.kernels for it in waveport.inspect("fat.so", arch="gfx942")]
        self.assertEqual([it.kernels for it in waveport.inspect(device)], expected)

        with zipfile.ZipFile("demo-1.0-py3-none-linux_x86_64.whl", "w") as wheel:
            wheel.write("fat.so", "demo/fat.so")
            wheel.writestr("demo-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n")
            wheel.writestr("demo-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-linux_x86_64\n")
            wheel.writestr("demo-1.0.dist-info/RECORD", "")
        wheels = waveport.split_wheel(str(wheel.filename), "wheels", device_package_prefix="device", overlay_root="demo/")
        [device] = [it for it in wheels if "gfx942" in it.name]
        self.assertEqual([it.kernels for it in waveport.inspect(device)], expected)


unittest.main()
