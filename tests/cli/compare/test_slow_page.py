"""Drives the report in Chromium."""

import shutil

from histories import drift, nightly, step
from playwright.sync_api import sync_playwright
from program import TINY, ProgramTest
from records import HOSTILE, fleet, on, record, repeats, save, suite, telemetry


def two_cards():
    runs = [record(90, card="GeForce RTX 2080", driver="535", day=1)]
    for batch in (8, 32):
        runs += repeats(40 + batch, card="GeForce GTX 970", batch_size=batch)
        runs += repeats(150 + batch, card="GeForce RTX 2080", batch_size=batch, day=9)
    return [{**run, "telemetry": telemetry(1700, ["power cap"])} for run in runs]


# Lists the elements that hide some of their content at the side, or reach past the window.
CUT_OFF = """[...document.querySelectorAll("main *")].filter((node) =>
  node.getBoundingClientRect().right > innerWidth ||
  (node.scrollWidth > node.clientWidth + 1 && node.matches(".scroll, td, dd, .figures > *"))
).map((node) => node.textContent)"""


class Page(ProgramTest):
    @classmethod
    def setUpClass(cls):
        playwright = sync_playwright().start()
        cls.addClassCleanup(playwright.stop)
        cls.browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        cls.addClassCleanup(cls.browser.close)

    def open(self, *records, width=1280, scheme="light"):
        """Fails the test on any script error, dialog or request for another file."""
        self.cnnbench("report", save(self.folder / "runs", *records), "--html=page.html")
        address = (self.folder / "page.html").as_uri()
        page = self.browser.new_page(
            viewport={"width": width, "height": 900}, color_scheme=scheme, offline=True
        )
        faults = []
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda fault: faults.append(str(fault)))
        page.on("request", lambda request: request.url == address or faults.append(request.url))
        self.addCleanup(page.close)
        self.addCleanup(self.assertEqual, faults, [])
        page.goto(address)
        self.assertNotRegex(page.inner_html("main"), "NaN|undefined|Infinity|null|object|∞")
        return page

    def test_every_section_shows_and_fits_a_desktop_and_a_phone(self):
        for width, records in ((1280, two_cards()), (360, [])):
            page = self.open(*records, width=width)
            page.select_option("#picker", label="resnet50, batch 8 · GeForce RTX 2080, fp32")
            self.assertEqual(page.locator("section:visible").count(), 10)
            self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), width)
            for phrase in ("SM clock, MHz", "temperature, °C", "readings: power cap"):
                self.assertIn(phrase, page.text_content("#steps"))
            self.assertIn("2026-03-09: driver 550.54", page.inner_text("#history"))

    def test_the_first_screen_says_which_card_is_faster_and_a_card_keeps_its_colour(self):
        both = suite("GTX 970", 70, 1, 150) + suite("RTX 2080", 210, 2, 225)
        for width, records in ((1280, both), (360, [])):
            page = self.open(*records, width=width)
            self.assertRegex(page.inner_text("#cards"), r"RTX 2080 against GTX 970\s+3.85× as fast")
            box = page.locator("#cards").bounding_box()
            self.assertLess(box["y"] + box["height"], 700)
            self.assertIn("the speed of GTX 970, fp16", page.inner_text("#headline"))
            for card, index in ("RTX 2080", 0), ("GTX 970", 1):
                bars = page.locator(".bar:not(.published)", has_text=card).all()
                self.assertEqual(
                    {bar.get_attribute("style") for bar in bars}, {f"--colour: var(--c{index});"}
                )

    def test_two_cards_name_the_mode_and_the_range_and_stand_like_for_like(self):
        both = suite("GTX 970", 70, 1, 150) + suite("RTX 2080", 210, 2, 225)
        for run in both:
            run["peak_memory_bytes"] = 2**30 * (3 if run["watts"] == 225 else 2)
            run["layers"][0]["engines"] = ["a_long_name_of_an_engine_" * 5]
        for width, records in ((1280, both), (390, [])):
            page = self.open(*records, width=width)
            # The least is 3 * 0.25 ** 0.14 in fp32 at batch 8.
            self.assertRegex(page.inner_text("#cards"), r"(?s)in training\s+.* from 2.47× to 6.00×")
            row = page.locator(".like", has_text="resnet50, batch 32, fp16")
            self.assertEqual(
                row.locator(".tinted, b").all_inner_texts(),
                ["420", "69.9", "6.00×", "3.00 GiB", "2.00 GiB", "1.50×", "225", "150", "1.50×"],
            )
            self.assertEqual(page.evaluate(CUT_OFF), [])

    def test_inference_is_named_and_shows_its_percentiles_and_copies(self):
        runs = [
            record(speed, card=card, forward_only=True, latency=True, precision=precision)
            | {"step_seconds": [0.001 * n for n in range(101)], "copy_in_seconds": 0.0005}
            for speed, card, precision in ((100, "Tesla P40", "fp32"), (300, "L4", "tf32"))
        ]
        page = self.open(*runs)
        self.assertIn("3.00× as fast in inference", page.inner_text("#cards"))
        self.assertIn("latency, batch 8, tf32 against fp32", page.inner_text("#pairs"))
        self.assertRegex(page.inner_text("#headline"), r"p99 of a step\s+99.0 ms\s+Copy in\s+0.500")

    def test_a_long_history_comes_first_on_an_axis_that_shows_its_drift(self):
        runs = nightly(drift(), model="vgg16") + nightly([100] * 60)
        for width, records in ((1280, runs), (390, [])):
            page = self.open(*records, width=width)
            first = page.locator("section:visible").first
            self.assertRegex(first.inner_text(), r"(?s)vgg16.*−7\.\d% from its best.*Drift since")
            self.assertGreater(first.bounding_box()["width"], min(width, 1152) - 40)
            self.assertGreater(first.locator(".line").bounding_box()["height"], 100)
            self.assertEqual(first.locator(".mark").count(), 1)
            self.assertEqual(page.evaluate(CUT_OFF), [])

    def test_a_step_is_marked_with_what_else_changed(self):
        runs = nightly(step())
        for run in runs[40:]:
            run["environment"]["libraries"]["driver"] = HOSTILE
        text = self.open(*runs).text_content("#trend")
        self.assertRegex(text, r"Step on 2025-02-10.*Also changed: driver \(550.54 → =1")

    def test_two_slow_newest_runs_are_not_called_steady(self):
        page = self.open(*nightly([100] * 20 + [80, 80]))
        self.assertRegex(page.inner_text("#trend"), r"−(19|20)\.\d% in the newest two runs")

    def test_a_fleet_starts_with_its_worst_machines(self):
        runs = [*fleet([190, 70, 191, 192]), on(record(60), HOSTILE)]
        for width, records in ((1280, runs), (360, [])):
            page = self.open(*records, width=width)
            self.assertIn("2 of 5 machines need attention", page.inner_text("#fleet"))
            name = page.locator(".machine .name").nth(1).text_content()
            self.assertRegex(name, r"^vm-01[\d,]+ days oldoutlier$")
            self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), width)

    def test_inference_has_no_backward_column(self):
        self.assertNotIn("Backward", self.open(record(1, forward_only=True)).inner_text("#layers"))

    def test_several_devices_show_their_scaling_and_the_slowest(self):
        gpus = [{"kind": "gpu", "name": "Tesla P40", "index": rank} for rank in (0, 1)]
        two = record(180, batch_size=16, num_devices=2)
        two |= {"slowest_rank": 1, "exposed_communication_seconds": 0.004}
        two["replicas"] = [
            {"rank": rank, "host": HOSTILE, "device": gpu, "images_per_sec": 100 - 5 * rank}
            for rank, gpu in enumerate(gpus)
        ]
        page = self.open(record(100), two)
        self.assertIn("batch 8 a device", page.inner_text("#headline"))
        self.assertIn(f"gpu:1 on {HOSTILE}, slowest", page.text_content("#replicas"))
        page.locator("#scaling .dot").last.hover()
        self.assertEqual(page.inner_text("#tip"), "2 x Tesla P40, fp32\n180 images/sec, 90.0%")

    def test_it_follows_the_systems_light_or_dark(self):
        brightness = "+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]"
        self.assertGreater(self.open(record(1)).evaluate(brightness), 200)
        self.assertLess(self.open(scheme="dark").evaluate(brightness), 50)

    def test_a_bar_chooses_its_configuration_and_published_ones_name_their_source(self):
        page = self.open(*two_cards())
        self.assertIn("182 images/sec", page.inner_text("#headline"))
        page.locator("button.bar", has_text="GTX 970").first.click()
        self.assertIn("48.0 images/sec", page.inner_text("#headline"))
        self.assertIn("0.304× the speed of GeForce RTX 2080", page.inner_text("#headline"))
        widths = {
            track.bounding_box()["width"] for track in page.locator("#side-by-side .track").all()
        }
        self.assertEqual(len(widths), 1, "all bars are on one scale")
        link = page.locator(".published", has_text="213").locator("a")
        self.assertIn("lambdalabs.com", link.get_attribute("href"))

    def test_headings_sort_the_layers_and_a_dot_names_its_layer(self):
        page = self.open(record(100))
        names = page.locator("#layers td:first-child")
        self.assertEqual(names.all_inner_texts(), ["conv1", "fc", "bn1+relu1"])
        for expected in (["bn1+relu1", "conv1", "fc"], ["fc", "conv1", "bn1+relu1"]):
            page.get_by_role("button", name="Layer").click()
            self.assertEqual(names.all_inner_texts(), expected)
        page.locator("#roofline .dot").first.hover()
        self.assertEqual(page.inner_text("#tip"), "conv1\n3.13 TFLOP/s, 40.0 ms")

    def test_hostile_names_stay_text(self):
        run = record(1, model=HOSTILE, card=HOSTILE, driver=HOSTILE)
        run["layers"][0]["name"] = HOSTILE
        page = self.open(run, width=360)
        self.assertEqual(page.text_content("h1"), HOSTILE + ", batch 8")
        self.assertEqual(page.locator("img").count(), 0)
        self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), 360)

    def test_real_and_failed_runs_draw(self):
        lists = (f"--model={TINY}", "--batch_size=1,2,1000000", "--device=cpu")
        self.cnnbench("sweep", *lists, "--repeat=2", "--num_batches=5", "--out=runs")
        page = self.open()
        self.assertEqual(page.locator("section:visible").count(), 8)
        page.locator("button.bar", has_text="does not fit").click()
        self.assertIn("No result", page.inner_text("#headline"))
