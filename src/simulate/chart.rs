//! Runs as an SVG page: for each policy, load and capacity above, and misses below.

use anyhow::Result;
use plotters::prelude::*;
use tempo_fleet::simulator::Sample;

use super::Outcome;
use crate::calibrate::plots::{Canvas, GRID, short};

const WIDTH: u32 = 1080;
const TITLE_HEIGHT: u32 = 48;
const RATES_HEIGHT: u32 = 250;
const MISSES_HEIGHT: u32 = 150;
const LOAD: RGBColor = RGBColor(120, 120, 120);
const CAPACITY: RGBColor = RGBColor(0, 114, 178);
const MISSES: RGBColor = RGBColor(213, 94, 0);

/// A line's name, its colour and its height.
type Line = (&'static str, RGBColor, fn(&Sample) -> f64);

const RATE_LINES: [Line; 2] =
    [("load", LOAD, |sample| sample.rate), ("capacity", CAPACITY, |sample| sample.capacity)];
const MISS_LINES: [Line; 1] = [("misses", MISSES, |sample| sample.miss_fraction * 100.0)];

pub fn draw(outcomes: &[Outcome], caption: &str) -> Result<String> {
    let mut svg = String::new();
    {
        let height = TITLE_HEIGHT + (RATES_HEIGHT + MISSES_HEIGHT) * outcomes.len() as u32;
        let page = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
        page.fill(&WHITE)?;
        let body = page.margin(12, 0, 0, 0).titled(caption, ("sans-serif", 24))?;
        for (panel, outcome) in body.split_evenly((outcomes.len(), 1)).iter().zip(outcomes) {
            let panel = panel.titled(&outcome.policy.to_string(), ("sans-serif", 22))?;
            let (above, below) = panel.split_vertically(RATES_HEIGHT - 20);
            plot(&above, "Messages/s", &RATE_LINES, outcome, outcomes)?;
            plot(&below, "Missed, %", &MISS_LINES, outcome, outcomes)?;
        }
        page.present()?;
    }
    Ok(svg)
}

/// Draws one outcome, on a scale that suits them all.
fn plot(
    canvas: &Canvas,
    unit: &str,
    lines: &[Line],
    outcome: &Outcome,
    all: &[Outcome],
) -> Result<()> {
    let samples = all.iter().flat_map(|outcome| &outcome.report.series);
    let highest =
        samples.flat_map(|sample| lines.iter().map(|line| line.2(sample))).fold(0.0, f64::max);
    let series = &outcome.report.series;
    let hours = |sample: &Sample| sample.seconds / 3600.0;
    let top = if highest > 0.0 { highest * 1.1 } else { 1.0 };
    let mut chart = ChartBuilder::on(canvas)
        .margin(6)
        .margin_right(20)
        .x_label_area_size(36)
        .y_label_area_size(64)
        .build_cartesian_2d(0.0..series.last().map_or(1.0, hours), 0.0..top)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .label_style(("sans-serif", 14))
        .x_desc("Hours")
        .x_labels(13)
        .y_desc(unit)
        .y_labels(5)
        .x_label_formatter(&short)
        .y_label_formatter(&short)
        .draw()?;
    for &(name, colour, height) in lines {
        let points: Vec<_> = series.iter().map(|sample| (hours(sample), height(sample))).collect();
        chart
            .draw_series([PathElement::new(points, colour)])?
            .label(name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour));
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperLeft).label_font(("sans-serif", 14));
    Ok(legend.background_style(WHITE.mix(0.8)).draw()?)
}
