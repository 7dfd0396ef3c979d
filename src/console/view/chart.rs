//! A figure over time. plotters draws the curve, which stretches with the page; the stylesheet colours it.

use std::ops::Range;

use maud::{Markup, PreEscaped, Render, html};
use plotters::prelude::{AreaSeries, BLACK, ChartBuilder, IntoDrawingArea, SVGBackend};

use super::units::time;
use crate::types::Timestamp;

const CANVAS: (u32, u32) = (1200, 400);
/// So many strips each tell their peak under the pointer.
const STRIPS: i64 = 60;
const DAY_MS: i64 = 86_400_000;

pub struct Chart<'a> {
    pub title: &'a str,
    /// Oldest first.
    pub points: Vec<(Timestamp, f64)>,
    pub period: Range<Timestamp>,
    pub unit: fn(f64) -> String,
}

impl Chart<'_> {
    /// Each point in the period, by its milliseconds from the start.
    fn shown(&self) -> impl Iterator<Item = (i64, f64)> {
        let Range { start, end } = self.period;
        self.points
            .iter()
            .filter(move |(at, _)| (start..=end).contains(at))
            .map(move |(at, value)| (at.0 - start.0, *value))
    }

    fn length(&self) -> i64 {
        (self.period.end.0 - self.period.start.0).max(1)
    }

    fn curve(&self, top: f64) -> Option<String> {
        let mut svg = String::new();
        {
            let area = SVGBackend::with_string(&mut svg, CANVAS).into_drawing_area();
            let mut chart = ChartBuilder::on(&area).build_cartesian_2d(0..self.length(), 0.0..top).ok()?;
            chart.draw_series(AreaSeries::new(self.shown(), 0.0, BLACK).border_style(BLACK)).ok()?;
            area.present().ok()?;
        }
        Some(svg.replacen("<svg ", "<svg preserveAspectRatio=\"none\" aria-hidden=\"true\" ", 1))
    }
}

/// A round number that is at least `peak`, and whose half is round too.
fn ceiling(peak: f64) -> f64 {
    let scale = 10f64.powf(peak.max(1.0).log10().floor());
    let tops = [2.0, 4.0, 6.0, 8.0, 10.0].map(|step| step * scale);
    tops.into_iter().find(|&top| top >= peak).unwrap_or(peak)
}

impl Render for Chart<'_> {
    fn render(&self) -> Markup {
        let mut peaks = [None::<f64>; STRIPS as usize];
        for (at, value) in self.shown() {
            let peak = &mut peaks[(at * STRIPS / self.length()).min(STRIPS - 1) as usize];
            *peak = Some(peak.map_or(value, |peak| peak.max(value)));
        }
        let peak = peaks.into_iter().flatten().fold(0.0, f64::max);
        let (top, unit) = (ceiling(peak), self.unit);
        let format = match self.length() {
            DAY_MS.. => "%a %H:%M",
            ..600_000 => "%T",
            _ => "%H:%M",
        };
        let clock = |part: i64, whole: i64| {
            time(Timestamp(self.period.start.0 + self.length() * part / whole), format)
        };
        html! {
            figure.chart {
                figcaption {
                    span { (self.title) }
                    strong { (super::known(self.points.last().map(|last| unit(last.1)))) }
                }
                div.scale aria-hidden="true" { @for value in [top, top / 2.0, 0.0] { span { (unit(value)) } } }
                div.plot role="img" aria-label={ (self.title) ", at most " (unit(peak)) } {
                    (PreEscaped(self.curve(top).unwrap_or_default()))
                    @for (strip, peak) in (0..).zip(peaks) {
                        @let tip = peak.map(|peak| format!("{} · {}", clock(strip, STRIPS), unit(peak)));
                        span data-tip=[tip] {}
                    }
                }
                div.clock aria-hidden="true" { @for part in 0..=2 { span { (clock(part, 2)) } } }
            }
        }
    }
}
