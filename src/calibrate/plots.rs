//! A study as one SVG page.

use std::ops::Range;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::coord::combinators::WithKeyPoints;
use plotters::prelude::*;
use tempo_admission::{Accuracy, Method};

use super::study::{Curve, Study};

const PAGE: (u32, u32) = (1080, 1180);
const SCATTER_HEIGHT: u32 = 680;
pub const GRID: RGBColor = RGBColor(225, 228, 232);
/// Okabe and Ito's, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; Method::ALL.len()] = [
    RGBColor(120, 120, 120),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(213, 94, 0),
    RGBColor(0, 114, 178),
];

pub type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;

pub fn draw(study: &Study, caption: &str) -> Result<String> {
    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, PAGE).into_drawing_area();
        page.fill(&WHITE)?;
        let body = page.margin(12, 0, 0, 0).titled(caption, ("sans-serif", 24))?;
        let (top, bottom) = body.split_vertically(SCATTER_HEIGHT);
        let panels = top.split_evenly((2, 3));
        for ((panel, (method, accuracy)), colour) in panels.iter().zip(&study.methods).zip(COLOURS)
        {
            scatter(panel, *method, accuracy, colour)?;
        }
        let (left, right) = bottom.split_horizontally(PAGE.0 / 2);
        curves(&left, "Configurations learnt from", &study.by_samples, study)?;
        curves(&right, "Class width, % of R_max", &study.by_class_width, study)?;
        page.present()?;
    }
    Ok(svg)
}

/// Predicted against measured.
fn scatter(canvas: &Canvas, method: Method, accuracy: &Accuracy, colour: RGBColor) -> Result<()> {
    let points = || accuracy.r_max.iter().map(|guess| (guess.measured, guess.predicted));
    let range = span(points().flat_map(|(x, y)| [x, y]));
    let error = accuracy.error(0.5).unwrap_or(f64::NAN) * 100.0;
    let mut chart = frame(canvas, &format!("{method}: median error {error:.1}%"))
        .build_cartesian_2d(range.clone().log_scale(), range.clone().log_scale())?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .label_style(("sans-serif", 14))
        .x_desc("Measured R_max, messages/s")
        .y_desc("Predicted")
        .x_label_formatter(&short)
        .y_label_formatter(&short)
        .draw()?;
    let diagonal = [(range.start, range.start), (range.end, range.end)];
    chart.draw_series([PathElement::new(diagonal, BLACK)])?;
    chart.draw_series(points().map(|point| Circle::new(point, 2, colour.filled())))?;
    Ok(())
}

fn curves(canvas: &Canvas, setting: &str, curves: &[Curve], study: &Study) -> Result<()> {
    // An error of nothing has no place on a logarithmic axis.
    let in_percent = |&(x, error): &(f64, f64)| (x, (error * 100.0).max(0.01));
    let points = || curves.iter().flatten().map(in_percent);
    let (across, up) = (span(points().map(|p| p.0)), span(points().map(|p| p.1)));
    let room_for_legend = up.start..up.end * (up.end / up.start).powf(0.5);
    let mut chart = frame(canvas, "Median error on held-out configurations")
        .build_cartesian_2d(axis(across), axis(room_for_legend))?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .label_style(("sans-serif", 14))
        .x_desc(setting)
        .y_desc("Error, %")
        .x_label_formatter(&short)
        .y_label_formatter(&short)
        .draw()?;
    for ((curve, (method, _)), colour) in curves.iter().zip(&study.methods).zip(COLOURS) {
        let line: Vec<_> = curve.iter().map(in_percent).collect();
        let pen = colour.stroke_width(2);
        chart
            .draw_series([PathElement::new(line, pen)])?
            .label(method.to_string())
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], pen));
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperRight).label_font(("sans-serif", 14));
    Ok(legend.background_style(WHITE).draw()?)
}

fn frame<'a, 'b>(canvas: &'a Canvas<'b>, title: &str) -> ChartBuilder<'a, 'static, SVGBackend<'b>> {
    let mut builder = ChartBuilder::on(canvas);
    builder.caption(title, ("sans-serif", 18)).margin(14);
    builder.x_label_area_size(42).y_label_area_size(56);
    builder
}

/// Logarithmic, with marks at 1, 2 and 5 of each decade.
fn axis(range: Range<f64>) -> WithKeyPoints<LogCoord<f64>> {
    let marks = (-2..9).flat_map(|power| [1.0, 2.0, 5.0].map(|mark| mark * 10f64.powi(power)));
    let marks = marks.filter(|mark| range.contains(mark)).collect();
    range.log_scale().with_key_points(marks)
}

/// A little more than `values` cover.
fn span(values: impl Iterator<Item = f64>) -> Range<f64> {
    let ends = values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    let (low, high) = ends.unwrap_or((1.0, 1.0));
    low / 1.3..high * 1.3
}

pub fn short(&value: &f64) -> String {
    // Narrowing hides the rounding error of the axis.
    match value {
        1e6.. => format!("{}M", (value / 1e6) as f32),
        1e3.. => format!("{}k", (value / 1e3) as f32),
        _ => format!("{}", value as f32),
    }
}
